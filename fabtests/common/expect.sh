# What the suites expect of a command. fabtests/run sources this.
# shellcheck shell=bash disable=SC2034,SC2154

checker=$build/bin/fi_ratchet_check
quick=(--duration 0.15 --seed 1)
# For where a whole run of the checker would repeat much: its widest tests, and Ratchet's own.
core_tests=pairs,backlog,sizes,everything,mixed,vector,own,rails,race-domains,bad-modes,layouts,strided,mapped,busy
core=(--duration 0.1 --seed 1 --tests "$core_tests")

# exits_with STATUS TEXT COMMAND...: the command ends with that status and prints that text.
exits_with() {
	within 120 "${@:3}"
	(($? == $1)) && grep -qF -- "$2" "$output"
}

# prints_json FILTER COMMAND...: the command's standard output is JSON for which the filter holds.
# Its exit status goes to $json_status.
prints_json() {
	timeout "${patience:-120}" "${@:2}" 2>"$output" >"$scratch/json"
	json_status=$?
	cat "$scratch/json" >>"$output"
	[[ -s $scratch/json ]] && jq --exit-status "$1" "$scratch/json" >/dev/null
}

# total KEY: the sum of the values that the job printed under that key.
total() {
	grep -o "\b$1=[0-9]*" "$output" | awk -F = '{ sum += $2 } END { printf "%.0f\n", sum }'
}

# holds EXPRESSION: an arithmetic test that says what it was when it fails.
holds() {
	(($1)) || { echo "expected $1" >>"$output" && false; }
}

# finds TEST DIAGNOSIS CONTROLS COMMAND...: the checker fails that test with that diagnosis (a
# pattern) or verdict, and none of the tests in the comma-separated CONTROLS.
finds() {
	prints_json "
		(.tests[] | select(.test == \"$1\") | .diagnosis + \" \" + .verdict | test(\"^($2) | ($2)$\")) and
		all(.tests[] | select(.test != \"$1\"); .verdict == \"pass\" or .verdict == \"inconclusive\")" \
		"${@:4}" --tests "$1,$3" --json - && holds "$json_status == 1"
}

# is_consistent [SKIPPED] COMMAND...: nothing fails, and exactly those tests are skipped.
is_consistent() {
	prints_json ".conclusion == \"consistent\" and
		([.tests[] | select(.verdict == \"skipped\") | .test] | join(\",\")) == \"$1\"" \
		"${@:2}" --json - && holds "$json_status == 0"
}
