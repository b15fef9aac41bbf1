# Real verbs. This runs inside the guest, where the guest suite starts it. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# shellcheck source=fabtests/common/layer.sh
. "$root/fabtests/common/layer.sh"

export LD_PRELOAD=$build/fabtests/mock/verbs/liblossless.so
both=verbs:rxe0,verbs:rxe1
# The guest is emulated, and its NIC takes one element at a time.
slowly=(--duration 0.3 --seed 1 --timeout 30)
# shellcheck disable=SC2034
patience=400

# on_nic RAILS [OPTION]...: the NIC did the work, and no processor touched its datatypes.
on_nic() {
	is_consistent "" "${with_libfabric[@]}" "FI_RATCHET_RAILS=$1" FI_RATCHET_ROUTE=nic FI_RATCHET_STATS=1 \
		"$checker" -p ratchet "${slowly[@]}" --count 200 "${@:2}" &&
		holds "$(total atomics_nic_direct) > 10000" &&
		holds "$(total atomics_int64) + $(total atomics_uint64) == $(total atomics_nic) - $(total atomics_nic_direct)"
}

stripes_on_cpu() {
	is_consistent "" "${with_libfabric[@]}" FI_RATCHET_RAILS=$both FI_RATCHET_STATS=1 \
		"$checker" -p ratchet "${slowly[@]}" -t order-raw,order-war,order-waw,fence,vector &&
		holds "$(total verbs_bytes_received) > 100000 && $(total verbs2_bytes_received) > 100000"
}

# Two idle host processors are needed for the race. A busy host may show it late, or have no contention at all.
catches_raw_verbs() {
	local duration

	for duration in 2 4 8 16; do
		prints_json '.tests[0].verdict == "pass"' \
			"${with_libfabric[@]}" "$checker" -p verbs -e msg -t fetch-add,host --duration $duration --timeout 30 --json - || return
		! jq --exit-status '.tests[1] | .diagnosis == "lost-update" or .verdict == "inconclusive"' "$scratch/json" >/dev/null || return 0
	done
	return 1
}

# mpi_on_nic LIBRARY CASE: the program checks its results, and the statistics show who did the work.
mpi_on_nic() {
	FI_RATCHET_RAILS=verbs:rxe0 FI_RATCHET_ROUTE=nic FI_RATCHET_STATS=1 within 200 \
		"$root/scripts/mpi-launch" "$1" 2 1 "$PROGRAMS/cases-$1" "$2" && grep -q '^passed: ' "$output" &&
		holds "$(total atomics_nic_direct) >= $(total calls) / 2 && $(total atomics_cpu) == 0"
}

# mpi_by_default LIBRARY MPICH_PROGRESS OPEN_MPI_PROGRESS
mpi_by_default() {
	MPIR_CVAR_CH4_OFI_ENABLE_DATA_AUTO_PROGRESS=$2 OMPI_MCA_btl_ofi_progress_mode=$3 FI_RATCHET_RAILS=$both \
		FI_RATCHET_STATS=1 within 200 "$root/scripts/mpi-launch" "$1" 2 1 "$PROGRAMS/cases-$1" tickets &&
		grep -q '^passed: ' "$output" &&
		holds "$(total atomics_nic) == 0 && $(total atomics_cpu) > 0 && $(total 'verbs2\?_frames_sent') > 1000"
}

# On one host, whose NIC serves its own ranks too. The layer would load libibverbs privately, where
# liblossless.so cannot find it. Only the strided calls go in frames, and through the NIC in loopback.
layer_on_nic() {
	local strided_elements=$((3 * 2 * 20 * 32)) # ranks, windows, rounds and elements

	LD_PRELOAD=$LD_PRELOAD:libibverbs.so.1 FI_RATCHET_RAILS=verbs:rxe0 FI_RATCHET_ROUTE=nic FI_RATCHET_STATS=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader \
		OMPI_MCA_osc=sm OMPI_MCA_mpi_yield_when_idle=1 within 300 mpirun.openmpi --allow-run-as-root --oversubscribe \
		--bind-to none -n 3 "$wrapper" "$PROGRAMS/layer-openmpi4" races && has_passed races && served_all &&
		holds "$(total atomics_nic) > 10000 && $(total atomics_cpu) == $(total atomics_uint32)" &&
		holds "$(total atomics_nic) - $(total atomics_nic_direct) == $strided_elements"
}

count_not_ready() {
	cat /sys/class/infiniband/rxe[01]/ports/1/hw_counters/{send,rcvd}_rnr_err
}

# The devices count each send that finds no receive posted.
floods_a_ready_receiver() {
	local before

	before=$(count_not_ready) && within 300 "${with_libfabric[@]}" FI_RATCHET_RAILS=$both "$build/fabtests/nic/flood" &&
		diff <(echo "$before") <(count_not_ready) >>"$output"
}

check "RDMA is preferred to tcp on its port" prints_json \
	'([.rails[] | select(.role == "active") | .name] | sort) == ["local", "verbs:rxe0", "verbs:rxe1"] and
	 any(.rails[]; .name == "tcp:veth0" and .reason == "its port has RDMA") and
	 .domains == ["cpu", "nic-rxe0", "nic-rxe1"]' "$build/bin/fi_ratchet_info" --json
check "fi_info shows a NIC's domain with its attributes" exits_with 0 "name: rxe1" fi_info -p ratchet -d nic-rxe1 -v

for libfabric in system 2.6; do
	if ! use_libfabric $libfabric; then
		lacks "verbs, libfabric $libfabric" "conda-forge's libfabric"
		continue
	fi
	check "libfabric $libfabric: consistent on the NIC route" on_nic verbs:rxe0 -t "$core_tests,killed"
	check "libfabric $libfabric: consistent on the NIC route, over two rails" on_nic $both -t order-waw,fence,swap,vector,domains,race-rails,progress,bad-range
	check "libfabric $libfabric: consistent on the CPU route, striped over two rails" stripes_on_cpu
	check_programs "libfabric $libfabric, verbs" nic "actor domains faults zcopy" \
		"${with_libfabric[@]}" FI_RATCHET_RAILS=$both
	check "libfabric $libfabric: 16 senders never find their receiver not ready, and forks do no harm" floods_a_ready_receiver
done
check_programs "verbs" nic handover "${with_libfabric[@]}" FI_RATCHET_RAILS=$both

use_libfabric system
check "consistent with the rails and the route left to Ratchet" on_nic auto -t pairs,fetch-add,mixed,own
if fi_info --version | grep -q '^libfabric: 1\.17'; then
	# Its simple calls add their operand's address, and its msg calls their destination's, which is 0.
	check "verbs 1.17 adds an address for its operand" finds fetch-add 'stray-value|lost-update' "" \
		"$checker" -p verbs -e msg "${slowly[@]}"
fi
if use_libfabric 2.6; then
	check "raw NIC atomics are caught racing the processor's" catches_raw_verbs
	check "bench measures bare verbs" prints_json '.cases[0].ratio > 0' "${with_libfabric[@]}" \
		"$build/bin/fi_ratchet_bench" -p ratchet@verbs:rxe0@verbs:rxe1 -p verbs/msg@rxe0@rxe1 -t fetch-add -r 1 --json
fi
for library in mpich openmpi5; do
	check "$library: fetch-and-op on the NIC" mpi_on_nic $library tickets
	check "$library: every rank gets domain cpu by default, over verbs" mpi_by_default $library 0 unspec
	check "$library: and when it asks for automatic progress" mpi_by_default $library 1 auto
done
use_libfabric system
check "the MPI layer: strided and contiguous accumulates race on the NIC" layer_on_nic
LD_PRELOAD=
