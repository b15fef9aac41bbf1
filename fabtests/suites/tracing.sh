# FI_RATCHET_TRACE on MPI programs, and fi_ratchet_trace on good and bad files. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# shellcheck source=fabtests/common/outputs.sh
. "$root/fabtests/common/outputs.sh"

tracer=$build/bin/fi_ratchet_trace
traces=$scratch/traces
sample=$root/fabtests/data/format-1-traces

# With these, Open MPI's fetch-and-op is an atomic on the word itself, and its waits poll without a pause.
direct_open_mpi=(OMPI_MCA_osc_rdma_priority=50 OMPI_MCA_osc_rdma_acc_use_amo=1 OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi
	OMPI_MCA_btl_ofi_mode=0 OMPI_MCA_btl_ofi_progress_threshold=64)

# traced CASE [WRAPPER]...: runs it on four ranks, with only its traces in the folder.
traced() {
	rm -rf "$traces"
	FI_RATCHET_TRACE=$traces exits_with 0 "passed: " env "${direct_open_mpi[@]}" \
		"$root/scripts/mpi-launch" "$library" 4 1 "${@:2}" "$scratch/cases-$library" "$1"
}

# blames_rank_2 FILTER CASE [WRAPPER]...: the path starts where the endpoints open, inside MPI_Init.
# So its length is within 10% of the time since that call, or longer by no more than that call took.
blames_rank_2() {
	traced "${@:2}" || return
	prints_json "(.partial | not) and .by_rank[0].rank == 2 and .by_rank[0].computation > 1.8 and ($1) and
		.elapsed * 1000 >= 0.9 * $(total after_init_ms) and
		.elapsed * 1000 <= ([1.1 * $(total after_init_ms), $(total with_init_ms)] | max)" "$tracer" "$traces" --json --endpoints
}

the_wait_is_whole='.by_rail[0].name == "tcp" and any(.waits[]; .waiter == "rank 3" and .peer == "rank 2" and .seconds > 1)'
tickets_are_hot='any(.addresses[]; .target == "rank 2" and .origins == 3 and .atomics == 150)'
for library in mpich openmpi5 openmpi4; do
	within 120 "$root/scripts/mpi-compile" $library -O2 -I"$root" "$root"/fabtests/mpi/*.c -o "$scratch/cases-$library"
	case $? in
	0) ;;
	77) lacks "$library" "$library" && continue ;;
	*) fail "$library: compiling" && continue ;;
	esac
	FI_RATCHET_RAILS=tcp check "$library, tcp: a late sender in a tree" blames_rank_2 "$the_wait_is_whole" late-sender
	FI_RATCHET_RAILS=tcp check "$library, tcp: a late sender, whose receiver pauses" blames_rank_2 "$the_wait_is_whole" paused-receiver
	FI_RATCHET_RAILS=local,tcp check "$library, local: a late target" blames_rank_2 "$tickets_are_hot" late-target
	FI_RATCHET_RAILS=tcp check "$library, tcp: a late origin, whose idle target has chores" blames_rank_2 '.unexplained < 1' late-origin
	# shellcheck disable=SC2016
	[[ $library != mpich ]] || check "$library: rank 1 is not traced" blames_rank_2 '.endpoints == 3' late-sender \
		sh -c '[ "$PMI_RANK" != 1 ] || unset FI_RATCHET_TRACE; exec "$@"' sh
done

# shellcheck source=fabtests/common/layer.sh
. "$root/fabtests/common/layer.sh"

odd_name=$'<script>"a" & \e[2J</script>'

# sees_through_calls LIBRARY HOSTS RANKS_PER_HOST: rank 2 has four delays of 0.2 s, rank 3 one, and rank 1 two, of 0.6 s and 1.29 s.
# Each is on the path. Rank 0 polls for 1.2 s of the last, in two halves.
# shellcheck disable=SC2016
sees_through_calls() {
	rm -rf "$traces"
	within 120 "$root/scripts/mpi-compile" "$1" -O2 "$root/fabtests/layer/traced.c" -o "$scratch/traced" &&
		FI_RATCHET_TRACE=$traces on_hosts "$@" "$wrapper" "$scratch/traced" "$odd_name" &&
		holds "$(grep -ac '^ratchet\(-mpi\)\?: .*\(rank=3 host=\S\|host=\S* rank=3 \)' "$output") == 2" || return
	name=$odd_name prints_json '
		def work($rank): .by_rank[] | select(.rank == $rank).computation;
		def waited($waiter; $peer): .waits[] | select(.waiter == "rank \($waiter)" and .peer == "rank \($peer)").seconds;
		.view == "calls" and (.partial | not) and work(2) >= 0.8 and work(1) >= 1.89 and work(3) >= 0.2 and
		waited(3; 2) > 0.3 and waited(1; 2) > 0.3 and waited(2; 1) > 0.3 and waited(0; 3) > 0.1 and waited(0; 1) > 0.7 and
		(.by_server | map(.name) | sort) == ["Ratchet", "the MPI library"] and any(.by_operation[]; .name == "MPI_Allreduce") and
		.by_window[0].name == $ENV.name and (.addresses[0] | .target == "rank 0" and .window == $ENV.name and
			.displacement == 3 and .origins == 4 and .atomics == 200)' "$tracer" "$traces" --json
}

names_stay_text() {
	exits_with 0 '<script>"a" & ?[2J</script>' "$tracer" "$traces" && ! grep -q $'\e' "$output" &&
		prints_json 'any(.traceEvents[]; .name == "MPI_Win_lock" and .args.peer == "rank 2" and (.args.window | startswith("<script>")))' \
			cat "$traces/timeline.json" &&
		within 10 xmllint --html --nowarning --xpath 'concat(count(//script), " ", //td[contains(., "script")])' "$traces/report.html" &&
		grep -q '^0 <script>"a" & .*</script>$' "$output"
}

check "mpich4, 1 host: the path crosses each kind of MPI call" sees_through_calls mpich4 1 4
prepare "openmpi4, 2 hosts: the path crosses each kind of MPI call" sees_through_calls openmpi4 2 2
check "a window's name stays text in each report" names_stay_text

cc -I"$root" "$root/fabtests/mock/traces/forge_calls.c" -o "$scratch/forge_calls"

# finds_the_late_rank RANKS SKEW
finds_the_late_rank() {
	rm -rf "$traces" && mkdir "$traces" && env -C "$traces" "$scratch/forge_calls" "$1" 77 "$2" &&
		prints_json ".by_rank[0].rank == 77 and .by_rank[0].computation == 0.2 and .elapsed < 0.201 and
			(.waits | length == $1 - 1 and all(.peer == \"rank 77\"))" "$tracer" "$traces" --json &&
		holds "$(stat -c %s "$traces/report.html") < 1000000"
}

check "256 ranks whose hosts' clocks differ give the late one" finds_the_late_rank 256 7
check "and 5,000 give a page no larger" finds_the_late_rank 5000 0

cc -I"$root" "$root/fabtests/mock/traces/forge_waits.c" -o "$scratch/forge_waits"

# waits_once_for SECONDS [OPERATION WAIT WORK]...
waits_once_for() {
	rm -rf "$traces" && mkdir "$traces" && env -C "$traces" "$scratch/forge_waits" "${@:2}" &&
		prints_json ".waits == [{waiter: \"rank 1\", peer: \"rank 0\", seconds: $1, waits: 1}]" "$tracer" "$traces" --json
}

check "a wait with pauses is one wait" waits_once_for 1.5 paused 1000 100 paused 400 100 receive 100 0
check "even if its last piece is empty" waits_once_for 1 paused 1000 100 receive 0 0
check "polling before a post is no part of it" waits_once_for 0.5 paused 900 100 poll 900 100 paused 400 100 receive 100 0
check "nor is polling before longer work" waits_once_for 0.1 paused 1000 5000 receive 100 0

# copy_sample: a fresh copy in the folder, whose files' names go to $files.
copy_sample() {
	rm -rf "$traces" && cp -r "$sample" "$traces" && files=("$traces"/*.trace)
}

the_sample_opens_whole() {
	copy_sample && prints_json '(.partial | not) and .unrecorded == 0 and .by_rank[0].rank == 2 and
		.by_actor[0].name == "cpu" and .addresses[0].atomics == 150 and
		([.by_rank[] | .computation + .communication] | add) - .elapsed < 1e-6' "$tracer" "$traces" --json &&
		prints_json '.traceEvents | all(.ph == "M" or (.ph == "X" and .ts >= 0 and .dur > 0)) and
			(map(select(.ph == "X")) | group_by(.tid) | all(sort_by(.ts) | [.[:-1], .[1:]] | transpose | all(.[0].ts + .[0].dur <= .[1].ts))) and
			any(.pid == 0 and .name == "compute" and .args.process == "rank 2" and .dur > 2e6)' cat "$traces/timeline.json"
}

# is_partial BYTES TEXT: with one file cut to that size.
is_partial() {
	copy_sample && truncate -s "$1" "${files[0]}" && exits_with 1 "report is partial" "$tracer" "$traces" &&
		grep -qF "$2" "$output" && grep -q '^Critical path: ' "$output"
}

survives_noise() {
	local size

	RANDOM=1
	for _ in {1..60}; do
		copy_sample
		for file in "${files[@]}"; do
			size=$(stat -c %s "$file")
			printf '%b' "\\x$(printf %x $((RANDOM % 256)))\\x00\\xff\\x01" |
				dd of="$file" bs=1 seek=$((12 + RANDOM % (size - 16))) conv=notrunc status=none
		done
		prints_json '.format == 1' "$tracer" "$traces" --json && ((json_status < 2)) || return
	done
}

# refuses TEXT OFFSET BYTES
refuses() {
	copy_sample && printf '%b' "$3" | dd of="${files[0]}" bs=1 seek="$2" conv=notrunc status=none &&
		exits_with 2 "$1" "$tracer" "$traces"
}

stops_at_the_limit() {
	local time

	for time in 1000 8000; do
		rm -rf "$traces"
		FI_RATCHET_TRACE=$traces within 60 "$build/bin/fi_ratchet_bench" -p ratchet@local -t fetch-add -r 1 -T $time || return
		exits_with 1 "reached the size limit" "$tracer" "$traces" && break
	done
	grep -q 'size limit' "$output" && [[ -z $(find "$traces" -size +65536k) ]]
}

check "traces of format 1 open whole, and give a timeline" the_sample_opens_whole
the_sample_of_calls_opens_whole() {
	sample=$root/fabtests/data/format-2-traces copy_sample &&
		prints_json '(.partial | not) and (.by_rank | max_by(.computation).rank) == 2 and .addresses[0].window == "tickets" and
			.addresses[0].atomics == 200' "$tracer" "$traces" --json
}

check "traces of format 2 open whole" the_sample_of_calls_opens_whole
sample=$root/fabtests/data/format-2-traces check "damaged traces of calls give a report" survives_noise
sample=$root/fabtests/data/format-2-traces check "and truncated ones a partial report" is_partial 1500 "it is truncated"
check "a truncated trace gives a partial report" is_partial 2000 "it is truncated"
check "and so does an empty one" is_partial 0 "truncated inside their headers: 1"
check "damaged traces give a report" survives_noise
check "another file is refused" refuses "is not a trace" 0 x
check "a later format is refused" refuses "has format 3" 8 '\x03'
check "an empty folder is misuse" exits_with 2 "has no trace" "$tracer" "$root/docs"
check "an unwritable timeline is named" exits_with 2 "cannot write $scratch/no/such" "$tracer" "$sample" -o "$scratch/no/such"
check "traces and timelines stop at 64 MiB" stops_at_the_limit

# shellcheck disable=SC2016
stops_at_a_size_limit() {
	exits_with 2 "File too large" sh -c 'ulimit -f 16 && exec "$@"' - "$tracer" "$sample" -o "$written"
}

the_timeline_spares_traces() {
	copy_sample && spares_by_any_name "${files[1]}" "$tracer" "$traces" -o &&
		ln -s "${files[2]}" "$traces/timeline.json" && spares "${files[2]}" "$tracer" "$traces"
}

# shellcheck disable=SC2016
the_report_spares_traces() {
	copy_sample && spares "${files[1]}" sh -c 'exec "$@" >>"$0"' "${files[1]}" "$tracer" "$traces"
}

a_stray_pipe_is_not_waited_for() {
	copy_sample && mkfifo "$traces/timeline.json" && exits_with 2 "it is a pipe" "$tracer" "$traces"
}

check "the report needs its output" needs_stdout "$tracer" "$sample" -o /dev/null
check "and so does its JSON" needs_stdout "$tracer" "$sample" -o /dev/null --json
check "the timeline needs room" exits_with 2 "cannot write /dev/full: No space left" "$tracer" "$sample" -o /dev/full
check "the timeline needs its file closed" over_quota "$written" "$tracer" "$sample" -o "$written"
check "a limit on the timeline's size is named" stops_at_a_size_limit
check "the page needs room" exits_with 2 "cannot write /dev/full: No space left" "$tracer" "$sample" -o /dev/null --html /dev/full
check "the page spares the timeline" exits_with 2 "the same file" "$tracer" "$sample" -o "$written" --html "$written"
check "the timeline spares the traces" the_timeline_spares_traces
check "the report spares the traces" the_report_spares_traces
check "a pipe in the timeline's place is not waited for" a_stray_pipe_is_not_waited_for

cc -I"$root" "$root/fabtests/mock/traces/forge.c" -o "$scratch/forge"

# forge: fills the folder from lines of IDENTITY RANK PID OPENED CLOSED PEER.
forge() {
	rm -rf "$traces" && mkdir "$traces" && env -C "$traces" timeout 120 "$scratch/forge"
}

# shows STATUS ENDPOINTS EARLIER_FILES
shows() {
	prints_json ".endpoints == $2 and .earlier_files == $3" "$tracer" "$traces" --json && holds "$json_status == $1"
}

# splits STATUS ENDPOINTS EARLIER_FILES LINE...
splits() {
	printf '%s\n' "${@:4}" | forge && shows "${@:1:3}"
}

strays_change_nothing() {
	local during

	copy_sample && within 60 "$tracer" "$traces" && mv "$output" "$scratch/clean" || return
	during=${files[1]%-*}
	touch "$traces/empty.trace"
	seq 1000 | tee "$traces/._${files[0]##*/}" >"$traces/strace.trace"
	truncate -s 1G "$traces/large.trace"
	mkdir "$traces/folder.trace" "$during-000000000000000a.trace"
	mkfifo "$traces/pipe.trace" "$during-000000000000000b.trace"
	ln -s nowhere "$during-000000000000000c.trace"
	ln -s loop.trace "$traces/loop.trace"
	ln -s /dev/zero "$traces/device.trace"
	ln -s "${files[0]}" "$traces/link.trace"
	head -c 2000 "${files[1]}" >"$traces/0 copy.trace"
	head -c 100 "${files[1]}" >"$traces/0 shorter copy.trace"
	within 60 "$tracer" "$traces" && cmp -s "$output" "$scratch/clean"
}

damage_to_earlier_runs_changes_nothing() {
	copy_sample || return
	touch "$traces/1600000000000000000-0000000000000001.trace"
	seq 1000 >"$traces/1600000001000000000-0000000000000002.trace"
	{ printf 'RTCTRACE\x03' && head -c 1000 /dev/zero; } >"$traces/1600000002000000000-0000000000000003.trace"
	shows 0 4 3
}

# Without its capabilities, root too is kept out of a file.
an_unreadable_file_counts_only_in_its_run() {
	local ordinary=(setpriv --bounding-set -all --inh-caps -all "$tracer" "$traces")

	copy_sample && install -m 0 "${files[0]}" "$traces/1900000000000000000-0000000000000001.trace" &&
		exits_with 0 "Permission denied; it is later than the run" "${ordinary[@]}" &&
		chmod 0 "${files[1]}" && exits_with 2 "cannot read ${files[1]}: Permission denied" "${ordinary[@]}"
}

a_later_run_that_left_nothing_is_not_hidden() {
	copy_sample && touch "$traces/1900000000000000000-0000000000000001.trace" && shows 1 4 0
}

# The first run never gets past its start, and the second follows at once.
a_killed_job_is_left_out() {
	local job tries

	rm -rf "$traces" && mkdir "$traces" &&
		within 60 cc -I"$root/prov/include" "$root/docs/examples/straggler.c" -lfabric -o "$scratch/straggler" || return
	FI_RATCHET_TRACE=$traces timeout 60 "$scratch/straggler" >/dev/null 2>&1 &
	job=$!
	for ((tries = 0; tries < 3000 && $(find "$traces" -type f -size +0 | wc -l) < 3; tries++)); do
		sleep 0.01
	done
	kill -KILL -- "-$job"
	wait "$job" 2>/dev/null
	FI_RATCHET_TRACE=$traces within 60 "$scratch/straggler" && shows 0 3 3
}

# Each rank waits for the one before it, so the path goes through every file.
reads_70000_ranks() {
	seq 70000 | awk '{ print $1, $1 - 1, $1, $1, 100000 + $1, $1 - 1 }' | forge &&
		prints_json '.endpoints == 70000 and (.partial | not) and .elapsed == 0.07 and
			(.by_rank | map(select(.computation == 1e-6).rank) | sort) == [range(70000)]' "$tracer" "$traces" --json &&
		rm -r "$traces"
}

check "stray files change nothing" strays_change_nothing
check "nor does damage to earlier runs" damage_to_earlier_runs_changes_nothing
check "an unreadable file counts only in its own run" an_unreadable_file_counts_only_in_its_run
check "a later run that left nothing is not hidden" a_later_run_that_left_nothing_is_not_hidden
check "a killed job is left out" a_killed_job_is_left_out
check "so is one just before a whole run" splits 0 2 2 '8 -1 8 0 0 0' '9 -1 9 1 0 0' '1 -1 1 5 50 0' '2 -1 2 6 51 1'
check "even if that run lost an endpoint" splits 1 2 2 '8 -1 8 0 0 0' '9 -1 9 1 0 0' '1 -1 1 5 0 0' '2 -1 2 6 51 1'
check "and one before another that was killed" splits 1 2 2 '8 -1 8 0 0 0' '9 -1 9 9 0 0' '1 -1 1 900 0 0' '2 -1 2 990 0 0'
check "and one with fewer ranks" splits 0 3 1 '9 0 9 0 0 0' '1 2 1 100 150 0' '2 0 2 101 151 1' '3 1 3 102 152 2'
check "and one with more ranks" splits 0 2 3 '7 0 7 0 0 0' '8 1 8 1 0 0' '9 2 9 2 0 0' '1 1 1 900 950 0' '2 0 2 901 951 1'
check "and one with other ranks, long ago" splits 0 2 1 '9 5 9 0 0 0' '1 1 1 900000 900050 0' '2 0 2 900001 900051 1'
check "a crashed peer stays in its run" splits 1 2 1 '9 -1 9 0 0 0' '1 -1 1 5000 0 0' '2 -1 2 900000 900050 1'
check "and so does a crashed rank" splits 1 3 0 '9 2 9 0 0 0' '1 0 1 5000 5050 0' '2 1 2 5001 5051 1'
check "and an endpoint that its process never closed" splits 1 3 0 '9 -1 1 0 0 0' '1 -1 1 5000 5050 0' '2 -1 2 5001 5051 1'
check "70,000 ranks give their whole path" reads_70000_ranks
