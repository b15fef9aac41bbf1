# Real faults: rails that are cut and restored, processes that are killed, and crowds.
# fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

two_links=("$root/scripts/shaped-links" "100mbit,100mbit")
cutting=$root/fabtests/rails/cutting
across=$root/fabtests/rails/across
rails=tcp:rail0,tcp:rail1

# outlives METHOD TEST: the checker's traffic leaves the rail, and comes back to it, twice.
outlives() {
	is_consistent "" "${with_libfabric[@]}" "${two_links[@]}" "$cutting" "$1" 0,0 "$across" $rails $rails 10.201.1.2 \
		"$checker" --tests "$2" --duration 14 --seed 1 &&
		holds "$(total rails_regained) == 2 && $(total links_lost) >= 4 && $(total retransmissions) > 0"
}

# The checker's own connection is cut too, so the benchmark shows this one.
times_out() {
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

for libfabric in system 2.6; do
	if ! use_libfabric $libfabric; then
		lacks "faults, libfabric $libfabric" "conda-forge's libfabric"
		continue
	fi
	check "libfabric $libfabric: consistent while a rail goes down and returns" outlives down mixed
	check "libfabric $libfabric: consistent while a rail drops everything and returns" outlives drop vector
	check "libfabric $libfabric: with every rail cut, operations time out" times_out drop
	for rail in local tcp tcp:lo,tcp:ratchet0; do
		check_programs "libfabric $libfabric, $rail" rails crowd "${with_libfabric[@]}" FI_RATCHET_RAILS=$rail
	done
done
check "killed processes leave nothing in /dev/shm" leaves_nothing
check_programs "two rails" functional liveness env FI_RATCHET_RAILS=tcp:lo,tcp:ratchet0
