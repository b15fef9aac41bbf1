# Real faults: rails that are cut and restored, processes that are killed, and crowds.
# fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

two_links=("$root/scripts/shaped-links" "100mbit,100mbit")
cutting=$root/fabtests/rails/cutting
across=$root/fabtests/rails/across
rails=tcp:rail0,tcp:rail1

# outlives METHOD TEST: the checker's traffic leaves the rail, and comes back to it, twice.
# Each time takes 2 s of cut, up to 4 s to the next attempt, and the traffic that shows it.
outlives() {
	is_consistent "" "${with_libfabric[@]}" "${two_links[@]}" "$cutting" "$1" 0,0 "$across" $rails $rails 10.201.1.2 \
		"$checker" --tests "$2" --duration 20 --seed 1 &&
		holds "$(total rails_regained) == 2 && $(total links_lost) >= 4 && $(total retransmissions) > 0"
}

# The checker's own connection is cut too, so the benchmark shows this one.
times_out() {
	# shellcheck disable=SC2016
	exits_with 1 "Connection timed out" "${with_libfabric[@]}" FI_RATCHET_TIMEOUT=2 "${two_links[@]}" \
		"$cutting" "$1" all sh -c '"$@" --netns "$FAR_NAMESPACE"' sh \
		"$build/bin/fi_ratchet_bench" -p ratchet@$rails -t sum-1m --rounds 1 --time 20000
}

leaves_nothing() {
	# shellcheck disable=SC2016
	FI_RATCHET_RAILS=local,tcp within 200 unshare --mount sh -c \
		'mount -t tmpfs tmpfs /dev/shm && "$0" && ls -A /dev/shm && [ -z "$(ls -A /dev/shm)" ]' \
		"$build/fabtests/functional/liveness"
}

comes_and_goes() {
	local rail

	if ! use_libfabric "$1"; then
		lacks "first contact and leaving, libfabric $1" "conda-forge's libfabric"
		return
	fi
	check_programs "libfabric $1" functional contact env -u RATCHET_ISOLATED RATCHET_OWN_NETWORK=1 \
		"$root/scripts/isolate" "${with_libfabric[@]}"
	for rail in local tcp; do
		check_programs "libfabric $1, $rail" functional closing "${with_libfabric[@]}" FI_RATCHET_RAILS=$rail
	done
}

side_by_side comes_and_goes system 2.6
use_libfabric system
check "consistent while a rail goes down and returns" outlives down mixed
check "with every rail down, operations time out" times_out down
check "killed processes leave nothing in /dev/shm" leaves_nothing
check_programs "two rails" functional liveness env FI_RATCHET_RAILS=tcp:lo,tcp:ratchet0
check_programs "two rails" functional fast_paths env FI_RATCHET_RAILS=tcp:lo,tcp:ratchet0
check_programs local rails "crowd many_peers" env FI_RATCHET_RAILS=local
check_programs tcp rails "crowd many_peers" env FI_RATCHET_RAILS=tcp
if use_libfabric 2.6; then
	check "libfabric 2.6: consistent while a rail drops everything and returns" outlives drop mixed
	check "libfabric 2.6: with every rail silent, operations time out" times_out drop
	check_programs "libfabric 2.6, tcp" functional liveness "${with_libfabric[@]}" FI_RATCHET_RAILS=tcp
	check_programs "libfabric 2.6, two rails" rails crowd "${with_libfabric[@]}" FI_RATCHET_RAILS=tcp:lo,tcp:ratchet0
else
	lacks "faults, libfabric 2.6" "conda-forge's libfabric"
fi
