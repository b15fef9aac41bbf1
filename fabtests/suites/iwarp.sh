# Soft-iWARP. This runs inside the guest, where the guest suite starts it. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

on_iwarp=("$root/fabtests/rails/soft-links" siw)
# shellcheck disable=SC2034
patience=400

# The origins are at one end of two links, and the target at the other.
is_consistent_on_iwarp() {
	is_consistent "" "${with_libfabric[@]}" "${on_iwarp[@]}" "$root/fabtests/rails/across" \
		verbs:siw_far0,verbs:siw_far1 verbs:siw_rail0,verbs:siw_rail1 127.0.0.1 \
		"$checker" --duration 1 --seed 1 --tests "$1" &&
		holds "$(total verbs_bytes_received) > 100000 && $(total verbs2_frames_received) > 0"
}

# With room in its socket, a whole write is queued at once.
# shellcheck disable=SC2016
with_a_late_rail=("${on_iwarp[@]}" sh -c 'echo 4096 4194304 4194304 >/proc/sys/net/ipv4/tcp_wmem &&
	tc qdisc add dev far1 root netem delay 150ms && exec "$0"')
usual_buffers=$(</proc/sys/net/ipv4/tcp_wmem)

for libfabric in system 2.6; do
	if ! use_libfabric $libfabric; then
		lacks "Soft-iWARP, libfabric $libfabric" "conda-forge's libfabric"
		continue
	fi
	check "libfabric $libfabric: consistent over two Soft-iWARP rails" is_consistent_on_iwarp order-waw,vector
	check_programs "libfabric $libfabric, Soft-iWARP" rails late_rail "${with_libfabric[@]}" "${with_a_late_rail[@]}"
	echo "$usual_buffers" >/proc/sys/net/ipv4/tcp_wmem
done
