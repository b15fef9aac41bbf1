# The functional tests in which threads meet, for a ThreadSanitizer build. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

check_rail() {
	check_programs "$1" functional "concurrency events groups harmonize progress_thread messages peers progress rma scalable shared admission mapped strided" \
		env -u RATCHET_ISOLATED FI_PROVIDER=ratchet "FI_RATCHET_RAILS=$1" "$root/scripts/isolate"
}

side_by_side check_rail local tcp
