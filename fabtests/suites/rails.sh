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
