# Jobs of $program, on $library, over the provider's $rails. The suites with such jobs source this.
# shellcheck shell=bash disable=SC2154

compile_program() {
	within 120 "$root/scripts/mpi-compile" "$library" -O2 -Wall -Wextra -Werror -I"$root" \
		"$root"/fabtests/mpi/*.c -o "$program"
	case $? in
	0) return ;;
	77) lacks "$library" "$library" ;;
	*) fail "$library: compiling" ;;
	esac
	return 1
}

# run_case EXPECTATION HOSTS RANKS_PER_HOST CASE [WINDOW_INFO]...
# The program checks its own results, and the expectation what the provider did:
#   exact  it applied each contiguous element, and nothing else
#   some   it applied at least one atomic for each call: Open MPI adds its own locks
#   none   it applied no atomic
run_case() {
	local datatype

	FI_RATCHET_STATS=1 FI_RATCHET_RAILS=$rails within 60 "$root/scripts/mpi-launch" "$library" \
		"$2" "$3" "$program" "${@:4}" || return
	datatype=$(sed -n 's/^passed: datatype=\([a-z0-9_]*\).*/\1/p' "$output")
	[[ -n $datatype ]] || return
	holds "$(total "${rail}_frames_sent") > 0 && $(total "${rail}_frames_sent") == $(total '[a-z]*_frames_sent')" || return
	[[ $4 != messages || $library == openmpi4 ]] || holds "$(total persistent_starts) == 100" || return
	case $1 in
	exact) holds "$(total "atomics_$datatype") == $(total elements) && $(total atomics_cpu) == $(total elements)" ;;
	some) holds "$(total atomics_cpu) >= $(total calls) / $2 * ($2 - 1)" ;;
	none) holds "$(total atomics_cpu) == 0" ;;
	esac
}

check_case() {
	local variant=${FI_RATCHET_PROFILE:+, no profile}${OMPI_MCA_osc_rdma_priority:+, osc/rdma}

	check "$library, $rail, $2 hosts of $3$variant: ${*:4}" run_case "$@"
}

# survives HOSTS RANKS_PER_HOST CASES [LAUNCHER_OPTION]...: each of the comma-separated cases
# passes, in one job, and the provider carried it.
survives() {
	local commas=${3//[^,]/}

	FI_RATCHET_STATS=1 FI_RATCHET_RAILS=$rails within 100 "$root/scripts/mpi-launch" "$library" "$1" "$2" \
		"${@:4}" "$program" "$3" &&
		holds "$(grep -c '^passed: ' "$output") == ${#commas} + 1 && $(total "${rail}_frames_sent") > 0"
}
