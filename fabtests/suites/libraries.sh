# Each MPI library's own one-sided code, on each rail and layout. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# shellcheck source=fabtests/common/mpi.sh
. "$root/fabtests/common/mpi.sh"

# with_gpu HOSTS RANKS_PER_HOST CASES: as `survives`, on hosts that have a driver, which nothing loads.
# Open MPI's own use of it is turned off.
with_gpu() {
	FI_LOG_LEVEL=info FI_LOG_PROV=ratchet LD_LIBRARY_PATH=$stand_in MOCK_CUDA_ANNOUNCE=1 OMPI_MCA_accelerator=null \
		OMPI_MCA_mca_base_env_list='LD_LIBRARY_PATH;MOCK_CUDA_ANNOUNCE' survives "$@" &&
		! grep -qE "the stand-in is loaded|FI_HMEM is not offered|cannot register" "$output"
}

copies_once_with_gpu() {
	with_gpu 2 1 long-sums && holds "$(total local_bytes_moved) > 0"
}

# mpich_has_hmem 0|1 CASES: MPICH's summary says what its setting asked for.
mpich_has_hmem() {
	MPIR_CVAR_CH4_OFI_ENABLE_HMEM=$1 MPIR_CVAR_DEBUG_SUMMARY=2 with_gpu 2 1 "$2" &&
		grep -qF "MPIDI_OFI_ENABLE_HMEM: $1" "$output"
}

# tests_nics ROUTE COUNT [WRAPPER]...: the job's two ranks run that many self-tests.
tests_nics() {
	exits_with 0 "passed: " "${on_mock_nics[@]}" FI_LOG_LEVEL=info FI_LOG_PROV=ratchet "FI_RATCHET_ROUTE=$1" \
		"$root/scripts/mpi-launch" "$library" 2 1 "${@:3}" "$program" tickets &&
		holds "$(grep -c ' NIC mock[01]: ' "$output") == $2"
}

check_devices() {
	local rails=local,tcp rail=local

	if [[ $library == mpich ]]; then
		check "mpich: no NIC is tested for domain cpu" tests_nics auto 0
		check "mpich: no NIC is tested under the MPI layer" tests_nics auto 0 "$build/bin/fi_ratchet_run" --report
		check "mpich: a NIC is tested for its own domain" tests_nics nic 2
	fi
	if [[ ! -e $stand_in/libcuda.so.1 ]]; then
		lacks "$library: FI_HMEM" "The CUDA toolkit"
	elif [[ $library == mpich ]]; then
		check "mpich: with a GPU, FI_HMEM is left off" mpich_has_hmem 0 tickets,dynamic,messages
		check "mpich: FI_HMEM can be turned on" mpich_has_hmem 1 tickets,dynamic,messages,operations,windows,busy-target
	elif [[ $library == openmpi5 ]]; then
		check "openmpi5: FI_HMEM loads no driver, and keeps the single copy" copies_once_with_gpu
	fi
}

check_mpich() {
	local name

	for name in tickets lock overlap order dynamic messages quad; do
		check_case exact "$hosts" 1 $name
		[[ $rail == tcp ]] || check_case exact 2 2 $name disable_shm_accumulate=true
	done
	check_case none 2 2 overlap
	MPIR_CVAR_CH4_OFI_ENABLE_SHARED_CONTEXTS=1 check "mpich, $rail: windows on a shared context" \
		survives 2 1 tickets,order,dynamic,windows
	MPIR_CVAR_CH4_OFI_MAX_RMA_SEP_CTX=4 check "mpich, $rail: windows that ask for a scalable context" \
		survives 2 1 tickets,order,dynamic,windows
	FI_RATCHET_PROFILE=none check_case none 2 1 overlap
	FI_RATCHET_PROFILE=none check_case exact 2 1 overlap accumulate_ops=same_op
	FI_RATCHET_PROFILE=none check_case exact 2 1 quad accumulate_ops=same_op
}

check_open_mpi() {
	local name layout layouts=("$hosts 1")

	[[ $rail == tcp ]] || layouts+=("2 2")
	for layout in "${layouts[@]}"; do
		# shellcheck disable=SC2086
		if [[ $library == openmpi5 ]]; then
			for name in tickets lock overlap order dynamic messages; do
				check_case some $layout $name
			done
			continue
		fi
		# shellcheck disable=SC2086
		check_case none $layout tickets,lock,overlap,order,dynamic,messages
		# In a dynamic window, osc/rdma 4.1 waits for a lock that it holds itself, on any provider.
		for name in tickets lock overlap order; do
			# shellcheck disable=SC2086
			OMPI_MCA_osc_rdma_priority=50 check_case some $layout $name
		done
	done
}

# judges COUNTER HOSTS RANKS_PER_HOST [OPTION]...: the MPI checker passes every test, and that counter
# shows the provider's help.
judges() {
	FI_RATCHET_STATS=1 FI_RATCHET_RAILS=$rails exits_with 0 " 0 failed, " "$root/scripts/mpi-launch" "$library" \
		"$2" "$3" "$scratch/$library/bin/fi_ratchet_check_mpi" --duration 0.05 --seed 1 "${@:4}" &&
		holds "$(total "$1") > 0"
}

check_stack() {
	local name="$library, $rail: fi_ratchet_check_mpi"
	# The generated tests find faults in each library's own one-sided code, so these are the histories.
	local histories=(-t "$(echo {allocate,create,dynamic}-{lock-all,lock,fence} {,strided-}{unordered,same-op} strided | tr ' ' ,)")

	case $library in
	mpich)
		check "$name" judges atomics_cpu 3 1 "${histories[@]}"
		check "$name, 2 hosts of 2" judges atomics_cpu 2 2 "${histories[@]}" --info disable_shm_accumulate=true
		;;
	openmpi5) check "$name" judges atomics_cpu 3 1 "${histories[@]}" ;;
	openmpi4)
		check "$name" judges "${rail}_frames_sent" 3 1 "${histories[@]}"
		# Its osc/rdma gets strided get-accumulates wrong and hangs in dynamic windows, on any provider.
		OMPI_MCA_osc_rdma_priority=50 check "$name, osc/rdma" judges atomics_cpu 3 1 \
			-t allocate-lock-all,allocate-lock,create-fence,unordered,same-op
		;;
	esac
}

check_one_sided() {
	local library=$1 program=$scratch/cases-$1 rails rail hosts

	compile_program || return
	prepare "$library: building fi_ratchet_check_mpi" within 120 env -u MAKEFLAGS make -C "$root" BUILD="$scratch/$library" \
		MPICC="scripts/mpi-compile $library" WERROR=-Werror "$scratch/$library/bin/fi_ratchet_check_mpi"
	for rails in local,tcp tcp; do
		rail=${rails%%,*} hosts=2
		[[ $rail == local ]] || hosts=4
		if [[ $library == mpich ]]; then check_mpich; else check_open_mpi; fi
		check_stack
	done
	check_devices
}

side_by_side check_one_sided mpich openmpi5 openmpi4
