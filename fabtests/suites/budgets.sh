# The instructions of the main paths, in the default build. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

is_within_budgets() {
	within 200 "$build/fabtests/bench/instructions" && sed 's/^/      /' "$output"
}

if [[ $(uname -m),$(cc -dumpversion) == x86_64,12 ]]; then
	check "the main paths are within their budgets of instructions" is_within_budgets
else
	skip "budgets of instructions" "they are for gcc 12 on x86-64"
fi
