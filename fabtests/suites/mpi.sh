# MPI programs on each library, rail and layout. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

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
	check "$library, $rail, $2 hosts of $3${FI_RATCHET_PROFILE:+, no profile}: ${*:4}" run_case "$@"
}

check_mpich() {
	local name

	for name in tickets lock overlap order dynamic messages quad; do
		check_case exact 2 1 $name
		check_case exact 4 1 $name
		check_case exact 2 2 $name disable_shm_accumulate=true
	done
	check_case none 2 2 overlap
	FI_RATCHET_PROFILE=none check_case none 2 1 overlap
	FI_RATCHET_PROFILE=none check_case exact 2 1 overlap accumulate_ops=same_op
	FI_RATCHET_PROFILE=none check_case exact 2 1 quad accumulate_ops=same_op
}

check_open_mpi() {
	local name layout

	for layout in "2 1" "4 1" "2 2"; do
		for name in tickets lock overlap order dynamic messages; do
			# shellcheck disable=SC2086
			if [[ $library == openmpi4 && $name == dynamic ]]; then
				# osc/rdma 4.1 waits for a lock that it holds itself, on any provider.
				OMPI_MCA_osc=pt2pt check_case none $layout $name
			else
				check_case some $layout $name
			fi
		done
	done
}

# judges HOSTS RANKS_PER_HOST [OPTION]...: the MPI checker passes every test, with the provider's help.
judges() {
	FI_RATCHET_STATS=1 FI_RATCHET_RAILS=$rails exits_with 0 " 0 failed, " "$root/scripts/mpi-launch" "$library" \
		"$1" "$2" "$scratch/$library/bin/fi_ratchet_check_mpi" --duration 0.05 --seed 1 "${@:3}" &&
		holds "$(total atomics_cpu) > 0"
}

check_stack() {
	local name="$library, $rail: fi_ratchet_check_mpi"

	case $library in
	mpich)
		check "$name" judges 3 1
		check "$name, 2 hosts of 2" judges 2 2 --info disable_shm_accumulate=true
		;;
	openmpi5) check "$name" judges 3 1 ;;
	# Its osc/rdma gets strided get-accumulates wrong and hangs in dynamic windows, on any provider.
	openmpi4) check "$name" judges 3 1 -t allocate-lock-all,allocate-lock,create-fence,unordered,same-op ;;
	esac
}

check_library() {
	local library=$1 program=$scratch/cases-$1 rails rail

	within 120 "$root/scripts/mpi-compile" "$library" -O2 -Wall -Wextra -Werror -I"$root" \
		"$root"/fabtests/mpi/*.c -o "$program"
	case $? in
	0) ;;
	77) lacks "$library" "$library" && return ;;
	*) fail "$library: compiling" && return ;;
	esac
	# Open MPI takes only a provider that can reach other nodes, so local is not alone.
	check "$library: building fi_ratchet_check_mpi" within 120 env -u MAKEFLAGS make -C "$root" BUILD="$scratch/$library" \
		MPICC="scripts/mpi-compile $library" WERROR=-Werror "$scratch/$library/bin/fi_ratchet_check_mpi"
	for rails in local,tcp tcp; do
		rail=${rails%%,*}
		if [[ $library == mpich ]]; then check_mpich; else check_open_mpi; fi
		check_stack
	done
}

side_by_side check_library mpich openmpi5 openmpi4
