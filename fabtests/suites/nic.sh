# The NIC route, on mock NICs with habits that Soft-RoCE lacks. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

info=$build/bin/fi_ratchet_info
briefly=("${quick[@]}" --count 300)

# The NIC did the work, and two rails carried frames.
is_consistent_on_nic() {
	is_consistent "" "${on_mock_nics[@]}" "MOCKNIC_QUIRKS=$1" FI_RATCHET_ROUTE=nic FI_RATCHET_STATS=1 \
		"$checker" -p ratchet "${core[@]}" "${@:2}" &&
		holds "$(total atomics_nic_direct) > 0 && $(total mocknic_frames_sent) > 0"
}

# trusts QUIRKS DATATYPES: those, and no others, are the first NIC's.
trusts() {
	prints_json "[.actors[] | select(.domain == \"nic-mock0\") | .datatypes | to_entries[] |
		select(.value.actor == \"nic-mock0\") | .key] | join(\",\") == \"$2\"" \
		"${on_mock_nics[@]}" "MOCKNIC_QUIRKS=$1" "$info" --json
}

check "two NICs used naively lose updates, and one does not" finds domains lost-update fetch-add \
	"${on_mock_nics[@]}" "$checker" -p mocknic -d mock0,mock1 --duration 0.5 --seed 1
check "a NIC loses the processor's updates" finds host lost-update fetch-add \
	"${on_mock_nics[@]}" "$checker" -p mocknic --duration 0.5 --seed 1
check "Ratchet is consistent on the same two NICs" is_consistent_on_nic "" --count 20000 -t regions,forms,selective,race-rails,race-processes,bad-key,bad-range,bad-rights,bad-region
check "and on their CPU route" is_consistent "" "${on_mock_nics[@]}" "$checker" -p ratchet "${core[@]}"
check "and on a NIC with a wide set" is_consistent_on_nic wide --count 300
check "and on one that swaps results and sends pointers" is_consistent "" "${on_mock_nics[@]}" \
	MOCKNIC_QUIRKS=wide,swapped,pointers FI_RATCHET_ROUTE=nic "$checker" -p ratchet "${briefly[@]}" -t pairs,mixed,neighbours
check_programs "RDMA" functional collectives "${on_mock_nics[@]}"
check_programs "the NIC route" functional requests "${on_mock_nics[@]}" FI_RATCHET_ROUTE=nic
check_programs "a wide set" nic actor "${on_mock_nics[@]}" MOCKNIC_QUIRKS=wide
check_programs "swapped results" nic "actor faults" "${on_mock_nics[@]}" MOCKNIC_QUIRKS=swapped

# The race needs two processors at once, so it has several tries.
loses_updates_without_the_recall() {
	local folder=$build/fabtests/mutants/no-recall try

	within 300 make --silent -C "$root" "BUILD=$build" "$folder/libratchet-fi.so" || return
	for ((try = 0; try < 10; try++)); do
		within 60 "${on_mock_nics[@]}" "FI_PROVIDER_PATH=$folder:$build/fabtests/mock/nic" \
			CMOCKA_TEST_FILTER=vectors_race_with_the_nics_additions "$build/fabtests/nic/handover"
		grep -q 'has lost updates' "$output" && return
	done
	return 1
}

check "vectors that race with the NIC lose updates if the recall is taken out" loses_updates_without_the_recall
check "bench sets the route of one contender" prints_json '.cases[0].ratio > 0' "${on_mock_nics[@]}" \
	"$build/bin/fi_ratchet_bench" -p ratchet/nic -p ratchet -t sum-1m-int -r 1 -T 5 --json

check "the self-test trusts 64-bit integers" trusts "" int64,uint64
check "and all of a wide set" trusts wide int8,uint8,int16,uint16,int32,uint32,int64,uint64,float,double
check "but not doubles that are added as integers" trusts doubles int64,uint64
check "nor narrow elements that spill" trusts wide,spills int64,uint64,double
check "nor a NIC that adds wrongly" trusts no-carry ""
check "operations that a NIC lacks are shown as emulated" prints_json \
	'.domains == ["cpu", "nic-mock0", "nic-mock1"] and (.actors[1].datatypes.uint64 |
	 .ops.sum == "native" and .ops.max == "emulated" and .passive_target and (.host_coherent | not))' \
	"${on_mock_nics[@]}" "$info" --json

unfit=("${on_mock_nics[@]}" MOCKNIC_QUIRKS=no-carry)
check "FI_RATCHET_ROUTE=nic with an unfit NIC is an error" exits_with 1 \
	"FI_RATCHET_ROUTE=nic, but mock1 is not fit: it adds and swaps no datatype correctly" \
	"${unfit[@]}" FI_RATCHET_ROUTE=nic "$info"
check "and with no NIC" exits_with 2 "FI_RATCHET_ROUTE=nic, but no rail has atomics in hardware" \
	env FI_RATCHET_ROUTE=nic "$checker" -p ratchet -t once
check "auto falls back to the processor, and logs why" exits_with 0 "the CPU route: mock1 is not fit" \
	"${unfit[@]}" FI_LOG_LEVEL=info FI_LOG_PROV=ratchet "$checker" -p ratchet "${quick[@]}" --progress auto -t once

# The mock as cxi, efa, opx and psm3.
# shellcheck source=fabtests/common/personalities.sh
. "$root/fabtests/common/personalities.sh"

is_chosen() {
	prints_json "[.rails[] | select(.role == \"active\") | .name] | join(\",\") == \"local,$its_rails\"" \
		"${as_provider[@]}" "$info" --json && ! grep -q libfabric:ratchet "$output"
}

# carries PROVIDER TESTS [SETTING]...: the checker passes, and both of the provider's NICs carry frames.
carries() {
	is_consistent "" "${as_provider[@]}" "FI_RATCHET_RAILS=$its_rails" FI_RATCHET_STATS=1 "${@:3}" \
		"$checker" -p ratchet --duration 0.05 --seed 1 --count 300 -t "$2" &&
		holds "$(total "$1_frames_sent") > 0 && $(total "${1}2_frames_sent") > 0"
}

has_cxi_as_actor() {
	carries cxi pairs,visibility,order-raw,mixed,bad-region FI_RATCHET_ROUTE=nic &&
		holds "$(total atomics_nic_direct) > 0"
}

for libfabric in system 2.6; do
	if ! use_libfabric $libfabric; then
		lacks "the personalities, libfabric $libfabric" "conda-forge's libfabric"
		continue
	fi
	for provider in cxi efa opx psm3; do
		play $provider
		check "libfabric $libfabric, as $provider: it is chosen" is_chosen
		check "libfabric $libfabric, as $provider: consistent" carries $provider backlog,mixed,vector,bad-key
	done
	play cxi
	check "libfabric $libfabric, as cxi: consistent on the NIC route" has_cxi_as_actor
done
use_libfabric system

play cxi
check "as cxi: its updates are in memory when they complete, so it passes its self-test" prints_json \
	'[.actors[1].datatypes[] | select(.actor == "nic-cxi0")] | length == 10' "${as_provider[@]}" "$info" --json
play psm3
check "as psm3: on sockets it is not chosen" prints_json \
	'any(.rails[]; .name == "psm3/rdm:irdma0" and .role == "unused") and any(.rails[]; .name == "tcp:ratchet0" and .role == "active")' \
	"${as_provider[@]}" MOCKNIC_QUIRKS=sockets "$info" --json
