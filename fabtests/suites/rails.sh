# Several rails over shaped links, connectionless rails, and the choice of rails.
# fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

shaped=$root/scripts/shaped-links
across=$root/fabtests/rails/across
info=$build/bin/fi_ratchet_info

# rails_named FIRST LAST: prints tcp:railFIRST,...,tcp:railLAST.
rails_named() {
	seq -s , -f 'tcp:rail%g' "$1" "$2"
}

# stripes RATES: the checker passes, every rail carries its frames, and some overtake others.
stripes() {
	local commas=${1//[^,]/} rails number

	rails=$(rails_named 0 ${#commas})
	is_consistent "" "${with_libfabric[@]}" "$shaped" "$1" "$across" "$rails" "$rails" 10.201.0.2 \
		"$checker" "${core[@]}" && holds "$(total frames_reordered) > 0" || return
	for number in "" $(seq 2 $((${#commas} + 1))); do
		holds "$(total "tcp${number}_bytes_received") > 100000" || return
	done
}

# The origins have two of the target's four rails, in the other order, and one that it lacks.
have_different_rails() {
	is_consistent "" "$shaped" 1gbit,1gbit,1gbit,1gbit "$across" "$(rails_named 0 3)" \
		tcp:rail3,tcp:ratchet0,tcp:rail1 10.201.0.2 "$checker" "${quick[@]}" -t order-waw,order-raw,vector &&
		holds "$(total tcp3_bytes_received) > 100000 && $(total tcp4_bytes_received) > 100000"
}

for libfabric in system 2.6; do
	if ! use_libfabric $libfabric; then
		lacks "rails, libfabric $libfabric" "conda-forge's libfabric"
		continue
	fi
	check "libfabric $libfabric: two rails, one ten times slower" stripes 100mbit,1gbit
	check "libfabric $libfabric: four rails, one ten times slower" stripes 1gbit,100mbit,1gbit,1gbit

	# Before libfabric 1.18, tcp's connectionless endpoint was a provider of its own.
	connectionless=tcp/rdm
	"${with_libfabric[@]}" fi_info --version | grep -q '^libfabric: 1\.17' && connectionless=net/rdm
	check "libfabric $libfabric: consistent over $connectionless" is_consistent "" \
		"${with_libfabric[@]}" FI_RATCHET_RAILS=$connectionless "$checker" -p ratchet "${core[@]}"
	check_programs "libfabric $libfabric, $connectionless" functional "messages rma scalable" \
		"${with_libfabric[@]}" FI_RATCHET_RAILS=$connectionless
done
use_libfabric system
check_programs "two rails" functional "atomic_calls concurrency messages peers rma scalable" \
	env FI_RATCHET_RAILS=tcp:lo,tcp:ratchet0
check "eight rails" stripes 1gbit,1gbit,1gbit,1gbit,1gbit,1gbit,1gbit,1gbit
check "nine rails are refused" exits_with 1 "FI_RATCHET_RAILS" env "FI_RATCHET_RAILS=$(rails_named 0 8)" "$info"
check "peers with different rails" have_different_rails
check "rails are found past a bridge, a dead link and one that leads nowhere" is_consistent "" \
	"$shaped" 1gbit,1gbit "$root/fabtests/rails/obstacles" "$across" auto auto 10.201.1.2 \
	"$checker" "${quick[@]}" -t fetch-add,order-waw

# Processor 0 shares a NUMA node with rail0 and rail1, which shares a switch with the stand-in's
# first GPU. rail2 is in the same package. Processor 1 shares only a package with rail3.
on_topology=("$shaped" "1gbit,1gbit,1gbit,1gbit" env "HWLOC_XMLFILE=$root/fabtests/data/two-packages.xml")

# chooses RAILS DISTANCE COMMAND...: exactly those network rails are active, at that distance.
chooses() {
	prints_json "[.rails[1:][] | select(.role == \"active\")] |
		(map(.name) | sort | join(\",\")) == \"$1\" and all(.distance == \"$2\")" \
		"${on_topology[@]}" "${@:3}" --json
}

if taskset -c 0 true 2>/dev/null && taskset -c 1 true 2>/dev/null; then
	check "the NICs on the process's NUMA node are chosen" chooses tcp:rail0,tcp:rail1 "same NUMA node" \
		taskset -c 0 "$info"
	check "or else the one in its package" chooses tcp:rail3 "same package" taskset -c 1 "$info"
	check "a NIC's place and the reason are shown" exits_with 0 "PCI 0000:90:00.0, NUMA node 3, distance: another package" \
		"${on_topology[@]}" taskset -c 0 "$info"
	if [[ -e $build/fabtests/mock/cuda/libcuda.so.1 ]]; then
		check "with a GPU, the NIC on its switch is chosen" chooses tcp:rail1 "same PCI switch" \
			MOCK_CUDA_DEVICES=90 "LD_LIBRARY_PATH=$build/fabtests/mock/cuda" taskset -c 1 "$info" -D cuda
	else
		lacks "the choice of rails near a GPU" "The CUDA toolkit"
	fi
	check_programs "two packages" rails placement "${on_topology[@]}" HWLOC_THISSYSTEM=1
else
	skip "the choice of rails" "it needs processors 0 and 1"
fi

# Intel's psm3 is a library of its own, which any libfabric loads. It reads its interfaces from
# sysfs, which must be this network namespace's.
# shellcheck disable=SC2016
with_sysfs=(unshare --mount sh -c 'mount -t sysfs none /sys && exec env "$@"' sh)

over_psm3() {
	with_psm3=("${with_libfabric[@]}" "FI_PROVIDER_PATH=$build/lib:$scratch/psm3" PSM3_HAL=sockets)
	on_psm3=("${with_psm3[@]}" "${with_sysfs[@]}")
}

# Within a node it uses shared memory, so its sockets need two.
is_consistent_across_psm3() {
	printf '#!/bin/bash\nexec %s "$@"\n' "${with_sysfs[*]@Q} ${checker@Q}" >"$scratch/checker" && chmod +x "$scratch/checker" &&
		is_consistent "" "${with_psm3[@]}" PSM3_NIC=rail0 "$root/scripts/shaped-links" 10gbit "$root/fabtests/rails/across" \
			psm3:rail0 psm3:rail0 10.201.0.2 "$scratch/checker" --duration 1 --seed 1 --tests backlog,mixed,vector &&
		holds "$(total psm3_bytes_received) > $(total tcp_bytes_received)"
}

is_consistent_over_psm3() {
	is_consistent "" "${on_psm3[@]}" FI_RATCHET_RAILS=psm3 FI_RATCHET_STATS=1 "$checker" -p ratchet "${core[@]}" &&
		holds "$(total psm3_bytes_received) > 10 * $(total tcp_bytes_received)"
}

if [[ -e $intel_prefix/lib/libpsm3-fi.so ]]; then
	mkdir -p "$scratch/psm3" && ln -sf "$intel_prefix/lib/libpsm3-fi.so" "$scratch/psm3"
	for libfabric in system 2.6; do
		use_libfabric $libfabric || continue
		over_psm3
		check "libfabric $libfabric: consistent over psm3" is_consistent_over_psm3
		check "libfabric $libfabric: consistent over psm3's sockets" is_consistent_across_psm3
		check_programs "libfabric $libfabric, psm3" nic habits "${on_psm3[@]}" FI_RATCHET_RAILS=psm3
	done
	check "psm3 on sockets is left for tcp" prints_json \
		'any(.rails[]; .name == "psm3/rdm:ratchet0" and .role == "unused" and (.reason | test("sockets")))' \
		"${on_psm3[@]}" "$info" --json
else
	lacks "the psm3 rail" "Intel MPI"
fi

# Fast NICs that cannot be used.
with_devices=$root/fabtests/rails/with-devices
without_ipoib=infiniband/mlx5_0,mlx5_core,InfiniBand,ACTIVE,ib0
# Three processes, each of which opens several endpoints.
small_job=("$checker" -p ratchet --duration 0.02 --seed 1 -t rails)

# is_explained NIC REASON PREFIX...: each process says it once, and fi_ratchet_info shows it.
is_explained() {
	exits_with 0 "consistent" "${@:3}" "${small_job[@]}" &&
		holds "$(grep -c "libfabric:ratchet: .* the NIC $1: .*$2" "$output") == 3" &&
		holds "$(grep -c 'libfabric:ratchet: ' "$output") == 3" &&
		prints_json "any(.rails[]; .name == \"$1\" and .role == \"unused\" and (.reason | test(\"$2\")))" \
			"${@:3}" "$info" --json
}

is_silent() {
	exits_with 0 "consistent" "$@" "${small_job[@]}" && ! grep -q libfabric:ratchet "$output"
}

as_opx=(env "FI_PROVIDER_PATH=$build/lib:$build/fabtests/mock/nic" MOCKNIC_PERSONALITY=opx)
# Only 2.6 keeps its verbs provider on a machine without devices.
if use_libfabric 2.6; then
	check "an idle NIC: InfiniBand without IPoIB" is_explained verbs:mlx5_0 "no IP address.*IPoIB" \
		"$with_devices" "$without_ipoib" -- "${with_libfabric[@]}"
	check "an idle NIC: one with an address, which verbs does not offer" is_explained verbs:mlx5_0 "offers no endpoint" \
		"$with_devices" infiniband/mlx5_0,mlx5_core,Ethernet,ACTIVE,ratchet0 -- "${with_libfabric[@]}"
fi
use_libfabric system
check "an idle NIC: libfabric lacks its provider" is_explained cxi:cxi0 "built without the cxi provider" \
	"$with_devices" cxi/cxi0,cxi_ss1,,,hsn0 --
check "an idle NIC: a container lacks its device file" is_explained efa:efa_0 "/dev/infiniband/uverbs0 cannot be opened" \
	"$with_devices" infiniband/efa_0,efa,Unspecified,ACTIVE,eth1,unopenable --
check "an idle NIC: the kernel has its link as down" is_explained opx:hfi1_0 "link is down" \
	"$with_devices" infiniband/hfi1_0,hfi1,InfiniBand,DOWN,ib0 --
check "an idle NIC: its provider has its link as down" is_explained opx:hfi1_0 "link is down" \
	"${as_opx[@]}" MOCKNIC_QUIRKS=unplugged
check "an idle NIC: it is listed, and does not open" is_explained opx:hfi1_0 "cannot be opened: Input/output error" \
	"${as_opx[@]}" MOCKNIC_QUIRKS=broken
check "no idle NIC: Soft-RoCE and an unplugged Ethernet port are not fast" is_silent \
	"$with_devices" infiniband/rxe0,,Ethernet,ACTIVE, infiniband/irdma0,ice,Ethernet,DOWN,eth1 --
check "no idle NIC: another fast one is in use" is_silent "$with_devices" "$without_ipoib" -- "${as_opx[@]}"
check "no idle NIC: the rails are named" is_silent "$with_devices" "$without_ipoib" -- env FI_RATCHET_RAILS=local,tcp
