# The public API, on each libfabric and each rail. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# Each program has a network of its own, since some listen at fixed ports.
check_libfabric() {
	local rail source name setting

	if ! use_libfabric "$1"; then
		lacks "functional, libfabric $1" "conda-forge's libfabric"
		return
	fi
	for rail in local tcp; do
		# Under a sanitizer, each rail has one libfabric.
		[[ ${RATCHET_SANITIZED:+$1,$rail} != @(2.6,local|system,tcp) ]] || continue
		for source in "$root"/fabtests/functional/*.c; do
			name=$(basename "$source" .c)
			# With only Ratchet visible, as MPI users run it, the tcp rail must still be found.
			setting=(FI_PROVIDER=ratchet "FI_RATCHET_RAILS=$rail")
			case $name,$rail in
			# The faults suite has those that are mostly waiting.
			info,tcp | scarcity,tcp | liveness,* | closing,* | contact,*) continue ;;
			# These choose their own rails.
			mapped*,tcp) continue ;;
			info,*) setting=() ;;
			scarcity,*) setting=(RATCHET_OWN_NETWORK=1) ;;
			esac
			check_cmocka "functional/$name, libfabric $1, $rail" env -u RATCHET_ISOLATED "${setting[@]}" \
				"$root/scripts/isolate" "${with_libfabric[@]}" "$build/fabtests/functional/$name"
		done
	done
}

side_by_side check_libfabric system 2.6
