# The checkers on a few of the planted faults, and on legal variants. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# scores SUBJECT NAMES TESTS [OPTION]...: each of the variants is judged as it should be.
scores() {
	within 300 "${with_libfabric[@]}" "$root/scripts/mutants" "$1" "$2" --tests "$3" --seed 1 --timeout 1 "${@:4}"
}

# shrinks MUTANT TEST CALLS
shrinks() {
	prints_json ".tests[0].evidence | test(\"the program has $3 calls\")" "${with_libfabric[@]}" "MUTANT=$1" \
		"FI_PROVIDER_PATH=$build/fabtests/mutants" "$checker" -p mutant -t "$2" --seed 1 --timeout 20 --json -
}

# This fault of the mock's needs no race, so a history always meets it.
borrows() {
	local mock=("${with_libfabric[@]}" "FI_PROVIDER_PATH=$build/lib:$build/fabtests/mock" FI_RATCHET_RAILS=local FAULTY_MODE=fetch-new)

	prints_json '.tests[0].evidence | test("race fails too")' "${mock[@]}" "$checker" -p faulty -t fetch-add --seed 1 \
		--timeout 2 --duration 4 --reproduce "$scratch/borrowed" --json - &&
		within 60 "${CC:-cc}" -pthread "$scratch/borrowed/fetch-add.c" -lfabric -lm -o "$scratch/borrowed/program" &&
		exits_with 1 "FAIL: " "${mock[@]}" "$scratch/borrowed/program"
}

# The first failure is an accident, and the mutant's own come later.
outlasts_an_accident() {
	local folder=$scratch/accident built=$build/fabtests/mutants/mpich
	local job=("$root/scripts/mpi-hosts" mpich 1 3 env MUTANT=start-before-post)
	local mutant=$built/lib/libmutant-mpi.so:$build/lib/libratchet-mpi.so

	within 60 "$root/scripts/mpi-compile" mpich -D_GNU_SOURCE -Wall -Wextra -Werror -shared -fPIC \
		"$root/fabtests/mutants/accident.c" -o "$folder.so" &&
		exits_with 1 "the saved program is a later one" "${job[@]}" "LD_PRELOAD=$folder.so:$mutant" \
			"$built/bin/fi_ratchet_check_mpi" -t groups --seed 1 --timeout 1 --duration 20 --reproduce "$folder" &&
		within 60 "$root/scripts/mpi-compile" mpich -pthread "$folder/groups.c" -lm -o "$folder/program" &&
		exits_with 1 "FAIL: " "${job[@]}" "LD_PRELOAD=$mutant" "$folder/program"
}

# ends_whole SIGNAL VERDICT STATUS: a rank of a plain job is sent a signal, and the report still names the test.
ends_whole() {
	# shellcheck disable=SC2016
	within 60 "$root/scripts/mpi-hosts" mpich 1 2 sh -c '[ "$PMI_RANK" = 0 ] || { sleep 2 && kill -"$0" $$; } & exec "$@"' "$1" \
		"$build/fabtests/mutants/mpich/bin/fi_ratchet_check_mpi" -t pairs,flushes -T 20 --timeout 1 --json "$scratch/ended.json" \
		--reproduce "$scratch/ended-$1"
	holds "$? == $3" && prints_json "[.tests[].verdict] == [\"pass\", \"$2\"]" cat "$scratch/ended.json" &&
		[[ -s $scratch/ended-$1/flushes.c ]]
}

if ! use_libfabric 2.6; then
	lacks "the mutants" "conda-forge's MPICH"
	return
fi
# Each line: the subject, a test, and faults that it must catch. A search ends at its fault, so its length costs nothing.
while read -r subject test faults; do
	CONFIRM=1 check "$subject, $test: $faults" scores "$subject" "$faults" "$test" --duration 20
done <<'TABLE'
provider pairs lost-carry,padding-compared
provider edges nan-wins
provider forms result-entry-restarts,inject-borrows-compare
provider entries compare-flag-missing
provider fence fence-holds-one
provider backlog short-passes-long
provider visibility early-delivery
provider selective inject-uncounted
provider wakeups lost-wakeup
provider additions counter-add-races
provider queries query-size-halved
provider region-counts region-counts-reads
provider bindings receive-bind-resets-selective
provider addresses reused-index-stale
provider bad-key error-outlives-request
provider bad-range end-unchecked
provider bad-region closed-region-cached
provider refusals oversize-truncated
provider doubtful inject-compare-overlaps,empty-entry-ends-vector
provider race-processes lock-per-process,plain-arrays
mpi pairs swap-compare-extended
mpi datatypes bottom-taken-for-absent,empty-block-ends-type
mpi flushes flush-all-misses-last
mpi groups start-before-post
mpi exclusive lock-all-unchecked
mpi threads flush-own-thread
TABLE
check "provider: a history borrows a program" borrows
check "MPI: a failure that does not recur borrows a program" outlasts_an_accident
check "provider: a target that counts too early" scores provider early-remote-count arrivals --duration 20
check "MPI: an ordering that is spelt out is still checked" scores mpi request-passes-write order --duration 20 \
	--info accumulate_ordering=rar,raw,war,waw
check "a failure shrinks to one call" shrinks range-restarts forms 1
check "legal providers raise no alarm" scores provider legal everything,backlog,race-threads,bad-modes --duration 0.05 --timeout 20
check "nor do legal MPI libraries" scores mpi legal everything,race-epochs,exclusive --duration 0.05 --timeout 20
check "an MPI job that crashes leaves a whole report, and a program" ends_whole SEGV crash 11
check "and so does one that hangs" ends_whole STOP hang 1
