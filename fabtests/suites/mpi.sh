# The printed settings on each MPI library, and the MPI layer. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# shellcheck source=fabtests/common/mpi.sh
. "$root/fabtests/common/mpi.sh"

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

# Each of these cases is wrong, or refused, in one version's own one-sided code.
loads_the_layer() {
	exits_with 0 "passed: " env -u LD_PRELOAD FI_RATCHET_STATS=1 "$root/scripts/mpi-launch" "$library" 2 2 \
		"$program" flush-all,threads,quad,dynamic &&
		holds "$(grep -c '^passed: ' "$output") == 4 && $(total windows_served) > 0 && $(total windows_declined) == 0"
}

check_library() {
	local library=$1 program=$scratch/cases-$1 rails rail

	compile_program || return
	# Open MPI takes only a provider that can reach other nodes, so local is not alone.
	for rails in local,tcp tcp; do
		rail=${rails%%,*}
		check_pitfalls
	done
	check_hints_and_lists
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
