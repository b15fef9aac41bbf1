# What the suites expect of a job under the MPI layer. Those that have such jobs source this.
# shellcheck shell=bash disable=SC2034,SC2154

wrapper=$build/bin/fi_ratchet_run
ucx_mends=$scratch/libucx-mends.so
[[ -e $ucx_mends ]] || "${CC:-cc}" -D_GNU_SOURCE -shared -fPIC "$root/fabtests/layer/ucx.c" -o "$ucx_mends"

# choose_settings LIBRARY HOSTS: sets $settings. There are more ranks than cores.
choose_settings() {
	settings=(FI_RATCHET_STATS=1 OMPI_MCA_mpi_yield_when_idle=1 I_MPI_THREAD_YIELD=2 I_MPI_SPIN_COUNT=1)
	[[ $1 != mpich* || $2 == 1 ]] || settings+=("LD_PRELOAD=$ucx_mends")
}

# on_hosts LIBRARY HOSTS RANKS_PER_HOST ARGUMENT...
on_hosts() {
	local settings

	choose_settings "$1" "$2"
	within 120 env -u FI_PROVIDER_PATH "${settings[@]}" "$root/scripts/mpi-hosts" "$@"
}

# compile_cases LIBRARY: fabtests/layer/cases, into $scratch/layer-LIBRARY.
compile_cases() {
	within 120 "$root/scripts/mpi-compile" "$1" -D_GNU_SOURCE -Wall -Wextra -Werror -Wno-deprecated-declarations \
		-pthread -I"$root" "$root"/fabtests/layer/cases/*.c "$root/fabtests/mpi/job.c" -o "$scratch/layer-$1"
}

# has_passed CASES: each of the comma-separated cases said so.
has_passed() {
	local commas=${1//[^,]/}

	holds "$(grep -ac '^passed: ' "$output") == ${#commas} + 1"
}

served_all() {
	holds "$(total windows_served) > 0 && $(total operations_served) > 0" &&
		holds "$(total windows_declined) == 0 && $(total operations_declined) == 0"
}

# serves LIBRARY HOSTS RANKS_PER_HOST PROGRAM CASES: and Ratchet joined the hosts by tcp.
serves() {
	on_hosts "${@:1:3}" "$wrapper" "${@:4}" && has_passed "$5" && served_all &&
		holds "($2 > 1) == ($(total tcp_frames_sent) > 0)"
}
