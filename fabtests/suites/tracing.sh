# FI_RATCHET_TRACE on MPI programs, and fi_ratchet_trace on good and bad files. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

tracer=$build/bin/fi_ratchet_trace
traces=$scratch/traces
sample=$root/fabtests/data/format-1-traces

# traced CASE [WRAPPER]...: runs it on four ranks, with only its traces in the folder.
traced() {
	rm -rf "$traces"
	FI_RATCHET_TRACE=$traces exits_with 0 "passed: " "$root/scripts/mpi-launch" "$library" 4 1 "${@:2}" "$scratch/cases-$library" "$1"
}

# blames_rank_2 FILTER CASE [WRAPPER]...: the path starts where the endpoints open, inside MPI_Init.
# So its length is within 10% of the time since that call, or longer by no more than that call took.
blames_rank_2() {
	traced "${@:2}" || return
	prints_json "(.partial | not) and .by_rank[0].rank == 2 and .by_rank[0].computation > 1.8 and ($1) and
		.elapsed * 1000 >= 0.9 * $(total after_init_ms) and
		.elapsed * 1000 <= ([1.1 * $(total after_init_ms), $(total with_init_ms)] | max)" "$tracer" "$traces" --json
}

tickets_are_hot='any(.addresses[]; .target == "rank 2" and .origins == 3 and .atomics == 150)'
for library in mpich openmpi5 openmpi4; do
	within 120 "$root/scripts/mpi-compile" $library -O2 -I"$root" "$root"/fabtests/mpi/*.c -o "$scratch/cases-$library"
	case $? in
	0) ;;
	77) lacks "$library" "$library" && continue ;;
	*) fail "$library: compiling" && continue ;;
	esac
	FI_RATCHET_RAILS=tcp check "$library, tcp: a late sender in a tree" blames_rank_2 '.by_rail[0].name == "tcp"' late-sender
	FI_RATCHET_RAILS=local,tcp check "$library, local: a late target" blames_rank_2 "$tickets_are_hot" late-target
	# shellcheck disable=SC2016
	[[ $library != mpich ]] || check "$library: rank 1 is not traced" blames_rank_2 '.endpoints == 3' late-sender \
		sh -c '[ "$PMI_RANK" != 1 ] || unset FI_RATCHET_TRACE; exec "$@"' sh
done

# copy_sample: a fresh copy in the folder, whose files' names go to $files.
copy_sample() {
	rm -rf "$traces" && cp -r "$sample" "$traces" && files=("$traces"/*.trace)
}

the_sample_opens_whole() {
	copy_sample && prints_json '(.partial | not) and .unrecorded == 0 and .by_rank[0].rank == 2 and
		.by_actor[0].name == "cpu" and .addresses[0].atomics == 150 and
		([.by_rank[] | .computation + .communication] | add) - .elapsed < 1e-6' "$tracer" "$traces" --json &&
		prints_json '.traceEvents | all(.ph == "M" or (.ph == "X" and .ts >= 0 and .dur > 0)) and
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
check "a truncated trace gives a partial report" is_partial 2000 "it is truncated"
check "and so does an empty one" is_partial 0 "truncated inside their headers: 1"
check "damaged traces give a report" survives_noise
check "another file is refused" refuses "is not a trace" 0 x
check "a later format is refused" refuses "has format 2" 8 '\x02'
check "an empty folder is misuse" exits_with 2 "has no trace" "$tracer" "$root/docs"
check "an unwritable timeline is named" exits_with 2 "cannot write $scratch/no/such" "$tracer" "$sample" -o "$scratch/no/such"
check "traces and timelines stop at 64 MiB" stops_at_the_limit
