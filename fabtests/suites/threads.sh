# The functional tests in which threads meet, for a ThreadSanitizer build. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

for rail in local tcp; do
	for name in concurrency events groups harmonize keeper messages peers progress rma scalable shared strangers; do
		check_cmocka "functional/$name, $rail" \
			env FI_PROVIDER=ratchet FI_RATCHET_RAILS=$rail "$build/fabtests/functional/$name"
	done
done
