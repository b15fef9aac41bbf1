# MPI targets that are outside MPI, and the races that a progress thread could cause. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# passes HOSTS CASE [WINDOW_INFO]...
passes() {
	FI_RATCHET_STATS=1 within 100 "$root/scripts/mpi-launch" "$library" "$1" 1 "$scratch/cases-$library" "${@:2}" &&
		grep -q '^passed: ' "$output"
}

# uses_atomics HOSTS CASE [WINDOW_INFO]...: every call reached the provider, a rank's own too.
uses_atomics() {
	passes "$@" && holds "$(total atomics_cpu) >= $(total calls) && $(total calls) > 0"
}

# mixes_safely [WINDOW_INFO]...
mixes_safely() {
	passes 3 mixed "$@" && holds "$(total atomics_double) == $(total elements) && $(total elements) > 0"
}

loses_nothing() {
	for _ in {1..20}; do
		mixes_safely "$@" || return
	done
}

# check_strided_sums PROFILE
check_strided_sums() {
	local info=()

	[[ $1 != none ]] || info=(accumulate_ops=same_op)
	FI_RATCHET_PROFILE=$1 check "mpich, profile $1: strided and contiguous sums lose nothing in 20 runs" loses_nothing "${info[@]}"
}

check_mpich() {
	local rail profile

	for rail in local tcp; do
		FI_RATCHET_RAILS=$rail check "mpich, $rail, profile: puts to ranks outside MPI" \
			passes 3 absent-put
		FI_RATCHET_PROFILE=none FI_RATCHET_RAILS=$rail check "mpich, $rail: puts to ranks in a barrier" passes 3 barrier-put
		FI_RATCHET_RAILS=$rail check "mpich, $rail, profile: puts to ranks in a barrier" \
			passes 3 barrier-put
	done
	FI_RATCHET_PROGRESS=auto check "mpich, profile, auto: fetch-and-op on ranks outside MPI" \
		uses_atomics 3 absent-fetch
	MPIR_CVAR_ASYNC_PROGRESS=1 check "mpich, its own thread: fetch-and-op on ranks outside MPI" uses_atomics 2 absent-fetch
	MPIR_CVAR_ASYNC_PROGRESS=1 check "mpich, its own thread: strided and contiguous sums lose nothing" mixes_safely
	side_by_side check_strided_sums none mpich
	for profile in none mpich; do
		FI_RATCHET_PROFILE=$profile MPIR_CVAR_CH4_OFI_ENABLE_DATA_AUTO_PROGRESS=1 \
			check "mpich, profile $profile: nor when it asks for automatic progress" mixes_safely accumulate_ops=same_op
	done
}

check_open_mpi() {
	local rails name

	export FI_RATCHET_PROGRESS=auto
	[[ $library != openmpi5 ]] || export OMPI_MCA_osc_rdma_acc_single_intrinsic=true
	for rails in local,tcp tcp; do
		name="$library, ${rails%%,*}, auto"
		FI_RATCHET_RAILS=$rails check "$name: fetch-and-op on ranks outside MPI" uses_atomics 3 absent-fetch
		FI_RATCHET_RAILS=$rails check "$name: puts to ranks outside MPI" passes 3 absent-put
		FI_RATCHET_RAILS=$rails check "$name: puts to ranks in a barrier" passes 3 barrier-put
		FI_RATCHET_RAILS=$rails check "$name: own and remote compare-and-swap have one winner" uses_atomics 2 winners
	done
	check "$library, auto: strided and contiguous sums lose nothing" passes 3 overlap
	unset FI_RATCHET_PROGRESS OMPI_MCA_osc_rdma_acc_single_intrinsic
	check "$library: puts to ranks in a barrier" passes 3 barrier-put
	check "$library: own and remote compare-and-swap have one winner" passes 2 winners
	[[ $library != openmpi5 ]] || OMPI_MCA_btl_ofi_progress_mode=auto \
		check "$library: and when it asks for automatic progress" passes 2 winners
}

for library in mpich openmpi5 openmpi4; do
	within 120 "$root/scripts/mpi-compile" $library -O2 -I"$root" "$root"/fabtests/mpi/*.c -o "$scratch/cases-$library"
	case $?,$library in
	0,mpich) check_mpich ;;
	0,*) check_open_mpi ;;
	77,*) lacks "$library" "$library" ;;
	*) fail "$library: compiling" ;;
	esac
done
