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

# Four sums of 1 MiB from each rank. In pieces of 4 KiB they would take over 6,000 frames.
keeps_long_sums_whole() {
	survives 2 1 long-sums && holds "$(total tcp_frames_sent) < 1000"
}

# What goes wrong under other settings than the printed ones, although the library's own transports are right.
check_pitfalls() {
	local cases=operations,strides,sequence,swaps,windows,host-windows,own-windows,busy-target,eager,cancel,flood
	local name="$library, $rail" options=()

	# Open MPI 5 fails this one on its own transports too, and 4.1 fails threads there.
	[[ $library == openmpi5 ]] || cases+=,flush-all
	[[ $library == openmpi4 ]] || cases+=,threads
	[[ $library == mpich ]] || options=(--oversubscribe)
	check "$name, 2 hosts of 2: $cases" survives 2 2 $cases
	if [[ $rail == local ]]; then
		check "$name, 1 host of 2: the same" survives 1 2 $cases
	else
		check "$name: a spawned process gets the settings" survives 2 1 spawn "${options[@]}"
		check "$name: long sums go in long pieces" keeps_long_sums_whole
	fi
}

# is_recognised SETTING...: these make the library ask for automatic progress, which gives others a NIC.
is_recognised() {
	exits_with 0 "passed: " env FI_LOG_LEVEL=info FI_RATCHET_PROFILE=none "$@" "$root/scripts/mpi-launch" \
		"$library" 2 1 "$program" flood && grep -qF "the CPU route: the hints are an MPI library's" "$output" &&
		! grep -qF "no rail has atomics in hardware" "$output"
}

# This build of MPICH shows none of its own symbols.
adds_quads_unseen() {
	local program=$scratch/cases-abi rails=tcp rail=tcp

	within 120 "$root/scripts/mpi-compile" mpich-abi -O1 -I"$root" "$root"/fabtests/mpi/*.c -o "$program" &&
		FI_RATCHET_PROFILE=none run_case exact 2 1 quad accumulate_ops=same_op
}

# hands_on_users_list SETTING...: these list the variable MINE, which must arrive along with libfabric's.
hands_on_users_list() {
	# shellcheck disable=SC2016
	exits_with 0 "kept ratchet 1" env FI_RATCHET_STATS=1 "$@" "$root/scripts/mpi-launch" "$library" 2 1 \
		sh -c 'echo "$MINE $FI_PROVIDER $FI_RATCHET_STATS"'
}

check_hints_and_lists() {
	local name="$library: asking for automatic progress leads to no NIC" home=$scratch/$library/home

	if [[ $library == mpich ]]; then
		check "$name" is_recognised MPIR_CVAR_CH4_OFI_ENABLE_DATA_AUTO_PROGRESS=1
		check "mpich, no profile, hidden symbols: quad" adds_quads_unseen
		return
	fi
	check "$name, in btl/ofi" is_recognised OMPI_MCA_btl_ofi_progress_mode=auto
	check "$name, in mtl/ofi" is_recognised OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_btl=self,tcp \
		OMPI_MCA_mtl_ofi_data_progress=auto
	check "$library: the user's mca_base_env_list is kept" hands_on_users_list "OMPI_MCA_mca_base_env_list=MINE=kept"
	mkdir -p "$home/.openmpi"
	printf 'mca_base_env_list = MINE=kept\n' >"$home/.openmpi/mca-params.conf"
	# Only 4.1 obeys this, so each version needs a list of its own.
	check "$library: and so is that of a parameter file, whatever the delimiter" hands_on_users_list "HOME=$home" \
		"RATCHET_ENVIRONMENTS=$environments" OMPI_MCA_mca_base_env_list_delimiter=+
}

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
		check_case exact 2 1 $name
		check_case exact 4 1 $name
		check_case exact 2 2 $name disable_shm_accumulate=true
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
	local name layout

	for layout in "2 1" "4 1" "2 2"; do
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

# Each of these cases is wrong, or refused, in one version's own one-sided code.
loads_the_layer() {
	exits_with 0 "passed: " env -u LD_PRELOAD FI_RATCHET_STATS=1 "$root/scripts/mpi-launch" "$library" 2 2 \
		"$program" flush-all,threads,quad,dynamic &&
		holds "$(grep -c '^passed: ' "$output") == 4 && $(total windows_served) > 0 && $(total windows_declined) == 0"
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
	prepare "$library: building fi_ratchet_check_mpi" within 120 env -u MAKEFLAGS make -C "$root" BUILD="$scratch/$library" \
		MPICC="scripts/mpi-compile $library" WERROR=-Werror "$scratch/$library/bin/fi_ratchet_check_mpi"
	for rails in local,tcp tcp; do
		rail=${rails%%,*}
		if [[ $library == mpich ]]; then check_mpich; else check_open_mpi; fi
		check_stack
		check_pitfalls
	done
	check_hints_and_lists
	check_devices
	[[ $library == mpich ]] || check "$library: the printed settings load the MPI layer" loads_the_layer
}

# environment_after LIBRARY...: the variables, once each library's settings have been applied in turn.
environment_after() (
	local library settings

	export LD_PRELOAD=libm.so.6 OMPI_MCA_mca_base_env_list='MINE;FI_MINE=1' PMIX_MCA_pmdl_ompi_include_envars='OMPI_*,MY_*'
	for library; do
		settings=$(timeout 60 "$build/bin/fi_ratchet_info" --mpi "$library") || exit
		eval "$settings"
	done
	export -p
)

# leaves_no_trace LIBRARY: its settings give the same after every library's, its own too, as alone.
leaves_no_trace() {
	environment_after "$1" >"$scratch/alone" && environment_after openmpi intel mpich openmpi "$1" >"$scratch/after" &&
		diff "$scratch/alone" "$scratch/after" >"$output" && grep -F 'MINE;FI_MINE=1' "$scratch/after" >"$output"
}

for library in mpich intel openmpi; do
	check "the settings for $library undo all others, and keep the user's" leaves_no_trace $library
done
side_by_side check_library mpich openmpi5 openmpi4

# shellcheck source=fabtests/common/layer.sh
. "$root/fabtests/common/layer.sh"

# The suite `layer` has the rest.
layer_works() {
	compile_cases openmpi4 && serves openmpi4 2 2 "$scratch/layer-openmpi4" calls,two-windows,fences,locks,races
}

check "the MPI layer, on 2 hosts of 2" layer_works
