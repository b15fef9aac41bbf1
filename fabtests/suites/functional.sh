# The public API, on each libfabric and each rail. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

for libfabric in system 2.6; do
	if ! use_libfabric $libfabric; then
		lacks "functional, libfabric $libfabric" "conda-forge's libfabric"
		continue
	fi
	for rail in local tcp; do
		for source in "$root"/fabtests/functional/*.c; do
			name=$(basename "$source" .c)
			# With only Ratchet visible, as MPI users run it, the tcp rail must still be found.
			setting=(FI_PROVIDER=ratchet "FI_RATCHET_RAILS=$rail")
			case $name,$rail in
			# The faults suite has liveness, which is mostly waiting.
			info,tcp | scarcity,tcp | liveness,*) continue ;;
			info,*) setting=() ;;
			scarcity,*) setting=(-u RATCHET_ISOLATED RATCHET_OWN_NETWORK=1 "$root/scripts/isolate") ;;
			esac
			check_cmocka "functional/$name, libfabric $libfabric, $rail" \
				env "${setting[@]}" "${with_libfabric[@]}" "$build/fabtests/functional/$name"
		done
	done
done
