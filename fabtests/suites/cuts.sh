# Verbs rails that are cut and restored. This runs inside the guest, where the guest suite starts it.
# fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# shellcheck disable=SC2034
patience=400

# outlives_on_verbs TYPE METHOD: frames in flight on the link are sent again on the other, and traffic returns to it.
# Every run must be consistent. On a slow guest the first may end before the link is back.
outlives_on_verbs() {
	local duration

	for duration in 22 60; do
		is_consistent "" "${with_libfabric[@]}" TRAFFIC=200000 QUEUE_PAIRS=4 "$root/fabtests/rails/soft-links" "$1" \
			"$root/fabtests/rails/cutting" "$2" 0 "$root/fabtests/rails/across" "verbs:$1_far0,verbs:$1_far1" \
			"verbs:$1_rail0,verbs:$1_rail1" 127.0.0.1 "$checker" --tests vector --duration $duration --seed 1 || return
		! holds "$(total detours) == 1 && $(total rails_regained) == 1 && $(total retransmissions) > 0" || return 0
	done
	return 1
}

use_libfabric system
# In Linux 6.1, a Soft-RoCE device whose interface has been down makes no connection again, for any program.
check "consistent while a Soft-iWARP rail goes down and returns" outlives_on_verbs siw down
check "and while it drops everything" outlives_on_verbs siw drop
if use_libfabric 2.6; then
	check "libfabric 2.6: consistent while a Soft-RoCE rail drops everything and returns" outlives_on_verbs rxe drop
else
	lacks "cut verbs rails, libfabric 2.6" "conda-forge's libfabric"
fi
