# The protocol in the simulator. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

sim=$build/fabtests/sim/sim

survives() {
	local key status least

	within 300 "$sim" 0 "$1"
	status=$?
	# Hosts that are cut off say this as a run ends.
	sed -i '/waits no longer$/d' "$output"
	((status == 0)) || return
	for key in frames_reordered retransmissions links_lost idle_closes bytes_moved peers_lost timeouts failed_allocations \
		failed_registrations failed_calls stops parting_messages strided_posts direct_atomics direct_bytes \
		framed_atomics closed_region_errors halfway_at_target halfway_at_origin nudges rearming_polls; do
		least=100
		[[ $key != halfway_* ]] || least=10
		holds "$(total $key) > $least" || return
	done
}

replays() {
	"$sim" "$1" 1 >"$scratch/first" 2>&1 && within 60 "$sim" "$1" 1 && grep -q FAULT "$output" &&
		cmp "$scratch/first" "$output"
}

seeds=3000
[[ -z ${RATCHET_SANITIZED:-} ]] || seeds=1000
check "$seeds seeds" survives $seeds
check "a seed gives the same run again" replays 77
check "a lost frame is seen as a stall" exits_with 1 ": stall: " "$sim" 0 10 lose
check "an altered frame is seen by the checker" exits_with 1 ": lost-sum: " "$sim" 0 20 alter
