# The ways to run fi_ratchet_check, and what it writes. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# shellcheck source=fabtests/common/outputs.sh
. "$root/fabtests/common/outputs.sh"

quick=(--duration 0.1 --seed 1)
faulty=(env "FI_PROVIDER_PATH=$build/lib:$build/fabtests/mock" FI_RATCHET_RAILS=local)

a_saved_violation_is_found_again() {
	local first

	exits_with 1 lost-update "${faulty[@]}" FAULTY_MODE=non-atomic "$checker" -p faulty "${quick[@]}" \
		-t swap --save "$scratch/saved" || return
	first=$(grep '^    origin' "$output")
	exits_with 1 "seed 1)" "$checker" --check "$scratch/saved/swap.history" &&
		[[ -n $first && $first == "$(grep '^    origin' "$output")" ]]
}

a_damaged_history_is_refused() {
	head -c 1000 "$scratch/saved/swap.history" >"$scratch/cut.history"
	exits_with 2 "cut short" "$checker" --check "$scratch/cut.history" &&
		exits_with 2 "not a history" "$checker" --check "$checker" &&
		exits_with 2 "No such file" "$checker" --check "$scratch/absent"
}

junit_keeps_names_as_text() {
	exits_with 0 consistent env $'FI_SITE_NOTE=<a&"b>\x01' "$checker" -p ratchet -t queries --junit "$scratch/report.xml" &&
		within 10 xmllint --xpath 'string(//property[@name="environment"]/@value)' "$scratch/report.xml" &&
		grep -qF $'FI_SITE_NOTE=\'<a&"b>\xef\xbf\xbd\'' "$output"
}

junit_has_the_failure() {
	exits_with 1 dropped "${faulty[@]}" FAULTY_MODE=dropped "$checker" -p faulty "${quick[@]}" \
		-t once,queries --junit "$scratch/report.xml" &&
		within 10 xmllint --xpath 'concat(/testsuite/@failures, //failure/@type)' "$scratch/report.xml" &&
		[[ $(<"$output") == 1dropped ]]
}

# The copy has a path of its own, so its processes can be told from any others.
a_stuck_provider_leaves_no_process() {
	cp "$checker" "$scratch/copy" &&
		exits_with 1 "stood still" "${faulty[@]}" FAULTY_MODE=stuck "$scratch/copy" -p faulty \
			"${quick[@]}" -t once --timeout 0.2 &&
		! find /proc/[0-9]*/exe -lname "$scratch/copy" 2>/dev/null | grep .
}

# serves STATUS TEXT PROVIDER TESTS SETTING SETTING: a server, and a client for each setting.
serves() {
	local setting client clients=() status=0

	for setting in "${@:5}"; do
		timeout 60 "${faulty[@]}" FI_RATCHET_RAILS=local,tcp "$setting" "$checker" -p "$3" 127.0.0.1 2>/dev/null &
		clients+=($!)
	done
	exits_with "$1" "$2" "${faulty[@]}" FI_RATCHET_RAILS=local,tcp FI_RATCHET_STATS=1 "$checker" -p "$3" --server \
		-s 127.0.0.1 "${quick[@]}" -t "$4" || status=1
	for client in "${clients[@]}"; do
		wait "$client"
		holds "$? == $1" || status=1
	done
	return $status
}

origins_on_different_rails_share_one_actor() {
	serves 0 "consistent (4 passed" ratchet fetch-add,swap,vector,own FI_RATCHET_RAILS=local FI_RATCHET_RAILS=tcp &&
		holds "$(total local_frames_received) > 0 && $(total tcp_frames_received) > 0"
}

default_port_is_not_ephemeral() {
	local port

	within 10 "$checker" --help && port=$(sed -n 's/.*--port .*default: \([0-9]*\).*/\1/p' "$output") &&
		holds "$port < $(cut -f 1 /proc/sys/net/ipv4/ip_local_port_range)"
}

runs_under() {
	cd "$scratch" || return
	FI_RATCHET_PROFILE=none exits_with 0 "consistent (2 passed" "$root/scripts/mpi-launch" "$1" 3 1 "$checker" -p ratchet \
		-s 127.0.0.1 "${quick[@]}" -t once,swap "${@:2}" && ! compgen -G '.fi_ratchet_check*'
}

# srun only sets these variables and starts the processes.
runs_with_slurm_variables() {
	# shellcheck disable=SC2016
	exits_with 0 "consistent (1 passed" env SLURM_STEP_NUM_TASKS=3 SLURM_JOB_ID=7 bash -c \
		'for rank in 1 2; do SLURM_PROCID=$rank "$@" & done; SLURM_PROCID=0 "$@" && wait' - \
		"$checker" -p ratchet "${quick[@]}" -t swap 127.0.0.1
}

# meets_across_steps RANK_VARIABLE SIZE_VARIABLE: in a Slurm job, mpiexec may give only the other nodes' ranks a step.
meets_across_steps() {
	cd "$scratch" || return
	# shellcheck disable=SC2016
	exits_with 0 "consistent (1 passed" env "$2=2" PMIX_NAMESPACE=5 SLURM_JOB_ID=7 bash -c \
		'env "$0=1" SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 "$@" & env "$0=0" "$@" && wait $!' "$1" \
		"$checker" -p ratchet -s 127.0.0.1 "${quick[@]}" -t once
}

dropping=("${faulty[@]}" FAULTY_MODE=dropped "$checker" -p faulty "${quick[@]}")

# knows STATUS TEXT CONTENTS: for a run in which "once" fails, and "queries" passes.
knows() {
	printf %b "$3" >"$scratch/known" && exits_with "$1" "$2" "${dropping[@]}" -t queries,once --known-failures "$scratch/known"
}

known_failures_are_marked() {
	printf 'once\nqueries\n' >"$scratch/known" &&
		prints_json '.conclusion == "only known failures" and [.tests[].known] == ["unexpected pass", "failure"]' \
			"${dropping[@]}" -t queries,once --known-failures "$scratch/known" --json - --junit "$scratch/report.xml" &&
		within 10 xmllint --xpath 'concat(/testsuite/@failures, count(//skipped), count(//system-out))' "$scratch/report.xml" &&
		[[ $(<"$output") == 011 ]]
}

# The seeds differ from round to round, a failed test is not run again, and only its history is kept.
soaks() {
	prints_json '.tests[0].rounds > 1 and .tests[0].seed != .seed and .tests[1].rounds == 1' \
		"${dropping[@]}" -t queries,once --soak 1.5s --save "$scratch/soak" --json - &&
		exits_with 0 consistent "$checker" -p ratchet "${quick[@]}" -t swap --soak 0.1 --save "$scratch/soak" &&
		[[ $(ls "$scratch/soak") == once.history ]]
}

a_killed_run_leaves_whole_reports() {
	within 60 timeout --signal KILL 2 "$checker" -p ratchet -t queries,swap --duration 20 --json "$scratch/killed.json" \
		--junit "$scratch/killed.xml"
	prints_json '.conclusion == "interrupted" and [.tests[].verdict] == ["pass", "inconclusive"]' cat "$scratch/killed.json" &&
		within 10 xmllint --xpath 'string(//testcase[error]/@name)' "$scratch/killed.xml" && [[ $(<"$output") == swap ]]
}

has_facts() {
	prints_json '.facts | (.provider | startswith("ratchet ")) and (.libfabric | test("^[12][.]")) and (.orders | test("waw")) and
		(.command | endswith("-t queries,once --json -")) and (.environment | test("FI_RATCHET_RAILS=local") and (test("secret") | not))' \
		env FI_RATCHET_RAILS=local FI_OTHER_AUTH_KEY=secret "$checker" -p ratchet -t queries,once --json -
}

prepare "a saved violation is found again" a_saved_violation_is_found_again
check "a damaged history is refused" a_damaged_history_is_refused
check "a history of format 1 opens" exits_with 1 "lost-update" "$checker" --check "$root/fabtests/data/format-1.history"
check "JUnit keeps names as text" junit_keeps_names_as_text
check "JUnit has the failure" junit_has_the_failure
check "a stuck provider leaves no process" a_stuck_provider_leaves_no_process
check "--fail-fast stops at the first failure" exits_with 1 "(1 passed, 1 failed, 0 inc" "${dropping[@]}" -t queries,once,swap --fail-fast
check "a race whose time runs out still makes 128 calls" prints_json '.tests[0].operations >= 128' \
	env FI_RATCHET_RAILS=tcp "$checker" -p ratchet -t once --duration 0.001 --json -
check "--exclude leaves tests out" exits_with 0 "(1 passed" "${dropping[@]}" -t queries,once -x once
check "a known failure, as a file is really saved" knows 0 "1 failed as known" '\xef\xbb\xbf# note\r\n\r\n ONCE\thang, Dropped # why\r\n'
check "another diagnosis is a new failure" knows 1 "1 failed, 0 failed as known" 'once torn'
check "an unexpected pass is reported" knows 0 "queries: unexpected pass" 'once violation\nqueries'
check "an unknown name in that file is misuse" knows 2 'line 2: there is no test "onse"' '\nonse'
check "so is a file in UTF-16" knows 2 "not ASCII or UTF-8" 'o\0n\0'
check "known failures are marked in both reports" known_failures_are_marked
check "--soak" soaks
check "a killed run leaves whole reports" a_killed_run_leaves_whole_reports
check "a report has versions and settings, and no secret" has_facts
check "a missing provider is an error" exits_with 2 'the provider "ratchett" is missing' "$checker" -p ratchett
check "so is a missing domain" exits_with 2 'has no domain "cpus"' "$checker" -p ratchet -d cpus
check "a generated race with one origin has no canary's loss" prints_json '.tests[0] | .verdict == "inconclusive" and .canary == 0' \
	"$checker" -p ratchet "${quick[@]}" -n 1 -t race --json -
check "--count 1 is enough" exits_with 0 " 0 failed" "$checker" -p ratchet -T 0.02 --count 1 -t pairs,backlog,sizes,race
check "one origin is inconclusive" exits_with 77 "ratchet: inconclusive" "$checker" -p ratchet "${quick[@]}" -n 1 -t once,swap
check "options ignore case and spaces" exits_with 0 "2 passed" "$checker" -p ' ratchet ' -e ' RDM' -t ' Once ,BAD-KEY,' -T '0.05 '
check "connected endpoints" exits_with 0 "3 passed" "$checker" -p sockets -e msg -s 127.0.0.1 "${quick[@]}" -t once,fetch-add,own
check "no provider is misuse" exits_with 2 "name a provider" "$checker"
check "an unknown test is misuse" exits_with 2 'no test "nosuch"' "$checker" -p ratchet -t nosuch
check "too many origins is misuse" exits_with 2 "from 1 to 63" "$checker" -p ratchet -n 64
check "an unwritable report is misuse" exits_with 2 "cannot write" "$checker" -p ratchet --json "$scratch/no/such"
check "a client without a server gives up" exits_with 2 "no server" "$checker" -p ratchet --timeout 0.1 127.0.0.1
check "origins on different rails share one actor" origins_on_different_rails_share_one_actor
check "no outgoing connection can take the default port" default_port_is_not_ephemeral
check "a client's crash is the server's verdict" serves 1 "died of signal 11" faulty swap,bad-key FAULTY_MODE=crash FAULTY_MODE=none
check "it runs under mpirun" runs_under openmpi4
check "it runs with Slurm's variables" runs_with_slurm_variables
check "Open MPI's ranks meet in a Slurm job" meets_across_steps OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE
check "Hydra's ranks meet in a Slurm job" meets_across_steps PMI_RANK PMI_SIZE

history=$scratch/judged.history
cp "$root/fabtests/data/format-1.history" "$history"
racing=("$checker" -p ratchet "${quick[@]}" -t swap)

# needs_file OPTION COMMAND...
needs_file() {
	exits_with 2 "cannot write /dev/full: No space left" "${@:2}" "$1" /dev/full && over_quota "$written" "${@:2}" "$1" "$written"
}

# needs_saving TEST COMMAND...: the report is still whole.
needs_saving() {
	local saved=$scratch/unsaved/$1.history

	mkdir -p "${saved%/*}" && ln -sf /dev/full "$saved" &&
		exits_with 2 "cannot save $saved: No space left" "${@:2}" --save "${saved%/*}" && grep -q "^$1  *[pi]" "$output" &&
		rm "$saved" && over_quota "$saved" "${@:2}" --save "${saved%/*}"
}

one_failed_report_leaves_the_other() {
	rm -f "$written"
	exits_with 2 "No space left" "$checker" --check "$history" --json /dev/full --junit "$written" &&
		within 10 xmllint --noout "$written"
}

a_report_does_not_stand_in_for_closed_streams() {
	within 60 sh -c 'exec "$@" >&- 2>&-' - "$checker" --check "$history" --json "$written"
	holds "$? == 2" && prints_json '.conclusion == "violation"' cat "$written"
}

two_new_reports_are_kept_apart() {
	ln -sf new.json "$scratch/new.xml" &&
		exits_with 2 "it is the same file as" "$checker" --check "$history" --json "$scratch/new.json" --junit "$scratch/new.xml"
}

a_longer_report_is_replaced() {
	seq 100000 >"$written" && exits_with 1 lost-update "$checker" --check "$history" --json "$written" --junit /dev/null &&
		prints_json '.conclusion == "violation"' cat "$written"
}

check "the table needs its output" needs_stdout "$checker" --check "$history"
check "and so does JSON on standard output" needs_stdout "${racing[@]}" --json -
check "--json needs its file" needs_file --json "$checker" --check "$history"
check "--junit needs its file" needs_file --junit "$checker" --check "$history"
check "--save needs its file" needs_saving swap "${racing[@]}"
check "one failed report leaves the other" one_failed_report_leaves_the_other
check "a report does not stand in for closed streams" a_report_does_not_stand_in_for_closed_streams
check "a longer report is replaced" a_longer_report_is_replaced
check "--json spares the history" spares_by_any_name "$history" "$checker" --check "$history" --json
check "--junit spares the history" spares_by_any_name "$history" "$checker" --check "$history" --junit
# shellcheck disable=SC2016
check "the table spares the history" spares "$history" sh -c 'exec "$@" >>"$0"' "$history" "$checker" --check "$history"
check "two new reports are kept apart" two_new_reports_are_kept_apart
# shellcheck disable=SC2016
check "a report and the table are kept apart" spares "$written" sh -c 'exec "$@" >>"$0"' "$written" \
	"$checker" --check "$history" --json "$written"
check "a report and a history to come are kept apart" exits_with 2 "it is the same file as" \
	"${racing[@]}" --save "$scratch/fresh" --json "$scratch/fresh/swap.history"

mpi_checker=$build/bin/fi_ratchet_check_mpi
if [[ -x $mpi_checker ]]; then
	mpi_racing=("$root/scripts/mpi-launch" openmpi4 2 1 "$mpi_checker" "${quick[@]}" -t create-fence)
	check "the MPI checker's help needs its output" needs_stdout "$mpi_checker" --help
	check "its report needs its file" needs_file --junit "${mpi_racing[@]}"
	check "its --save needs its file" needs_saving create-fence "${mpi_racing[@]}"
	check "it skips what the library cannot do" exits_with 0 "the ranks share no memory" "${mpi_racing[@]}" -t shared
else
	lacks "the MPI checker's output" mpicc
fi
