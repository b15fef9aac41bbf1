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

# ends_whole SIGNAL VERDICT: a rank of a plain job is sent a signal, and the report still names the test.
ends_whole() {
	# shellcheck disable=SC2016
	within 60 "$root/scripts/mpi-hosts" mpich 1 2 sh -c '[ "$PMI_RANK" = 0 ] || { sleep 2 && kill -"$0" $$; } & exec "$@"' "$1" \
		"$build/fabtests/mutants/mpich/bin/fi_ratchet_check_mpi" -t pairs,flushes -T 20 --timeout 1 --json "$scratch/ended.json" \
		--reproduce "$scratch/ended-$1"
	prints_json "[.tests[].verdict] == [\"pass\", \"$2\"]" cat "$scratch/ended.json" && [[ -s $scratch/ended-$1/flushes.c ]]
}

if ! use_libfabric 2.6; then
	lacks "the mutants" "conda-forge's MPICH"
	return
fi
export CONFIRM=1
check "provider: values" scores provider lost-carry,nan-wins,padding-compared pairs,edges --duration 2
check "provider: forms" scores provider result-entry-restarts,inject-borrows-compare,compare-flag-missing \
	lists,inject-flag,entries --duration 2
check "provider: order" scores provider short-passes-long,fence-holds-one fence,backlog --duration 1
check "provider: completion" scores provider early-delivery,inject-uncounted,lost-wakeup visibility,selective,wakeups --duration 1
check "provider: objects" scores provider receive-bind-resets-selective,reused-index-stale,region-counts-reads,query-size-halved \
	queries,region-counts,bindings,addresses --duration 1
check "provider: errors" scores provider end-unchecked,closed-region-cached,oversize-truncated bad-range,bad-region,refusals --duration 1
check "provider: doubtful calls, and what follows an error" scores provider \
	inject-compare-overlaps,empty-entry-ends-vector,error-outlives-request bad-key,doubtful --duration 1
check "provider: a counter under two threads" scores provider counter-add-races additions --duration 2
check "provider: races" scores provider lock-per-process,plain-arrays race-processes --duration 4
check "provider: a history borrows a program" scores provider plain-arrays domains --duration 4
check "MPI: values and types" scores mpi swap-compare-extended,bottom-taken-for-absent,empty-block-ends-type pairs,datatypes --duration 2
check "MPI: completion and epochs" scores mpi flush-all-misses-last,start-before-post,lock-all-unchecked flushes,groups,exclusive
check "MPI: threads" scores mpi flush-own-thread threads --duration 2
unset CONFIRM
check "provider: a target that counts too early" scores provider early-remote-count arrivals --duration 4
check "MPI: an ordering that is spelt out is still checked" scores mpi request-passes-write order --duration 2 \
	--info accumulate_ordering=rar,raw,war,waw
check "a failure shrinks to one call" shrinks range-restarts forms 1
check "legal providers raise no alarm" scores provider legal everything,backlog,race-threads,bad-modes --duration 0.05 --timeout 20
check "nor do legal MPI libraries" scores mpi legal everything,race-epochs,exclusive --duration 0.05 --timeout 20
check "an MPI job that crashes leaves a whole report, and a program" ends_whole SEGV crash
check "and so does one that hangs" ends_whole STOP hang
