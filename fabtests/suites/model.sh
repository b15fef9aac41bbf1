# The locking of mapped regions and the handover of a NIC's, checked exhaustively by spin. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

if ! command -v spin >/dev/null; then
	lacks "the models" spin
	return
fi

# verify [MACRO]: of $model. spin writes its verifier and its trail into the current folder.
# Only a whole search is long enough to repay optimising.
verify() {
	cp "$root/fabtests/model/$model.pml" "$scratch" &&
		within 200 env --chdir "$scratch" sh -c \
			"spin ${1:+-D$1} -a $model.pml && gcc -w -O$((!$#)) -DSAFETY -DMEMLIM=1024 -o pan pan.c && ./pan -n"
}

is_proved() {
	verify && grep -q 'errors: 0$' "$output" &&
		! grep -qE 'Search not completed|MEMLIM|depth too small' "$output"
}

# is_refuted MACRO TEXT
is_refuted() {
	verify "$1" && grep -q 'errors: 1$' "$output" && grep -qE "^pan:1: $2" "$output"
}

loses_an_update='assertion violated .*additions'
reaches_a_successor='assertion violated .*==named'

model=mapped
check "no update is lost or misplaced, and nobody hangs" is_proved
check "words that take no lock lose updates" is_refuted BARE_WORDS "$loses_an_update"
check "so do words that only wait for a free lock" is_refuted WORDS_ONLY_WAIT "$loses_an_update"
check "so does a take-over by a plain store" is_refuted TAKE_OVER_BY_A_STORE "$loses_an_update"
check "without take-over, a death blocks the others" is_refuted NO_TAKE_OVER "invalid end state"
check "a key that is checked only before the lock lets an update into the next region" \
	is_refuted KEY_CHECKED_ONLY_BEFORE_THE_LOCK "$reaches_a_successor"
check "so does a slot that is reused under a holder" is_refuted REUSE_AT_ONCE "$reaches_a_successor"
check "a read with no second look at the key returns the next region's bytes" \
	is_refuted READ_WITHOUT_A_SECOND_LOOK "$reaches_a_successor"

model=handover
loses_an_update='assertion violated .*_is_busy'
check "handover: no update is lost, and every origin gets its lease" is_proved
check "handover: without the recall, updates are lost" is_refuted NO_RECALL "$loses_an_update"
check "handover: so they are if a lease is returned with an atomic in flight" is_refuted RETURN_IN_FLIGHT "$loses_an_update"
check "handover: or one that a recall overtook is taken" is_refuted STALE_LEASE_TAKEN "$loses_an_update"
check "handover: or one is granted in the processor's turn" is_refuted LEASE_AT_ANY_TIME "$loses_an_update"
check "handover: or the target's own atomics are not waited for" is_refuted LOOPBACK_UNAWAITED "$loses_an_update"
check "handover: or a lost origin's key goes on working" is_refuted LOST_KEY_KEPT "$loses_an_update"
check "handover: or that of a failed atomic" is_refuted FAILURE_UNTOLD "$loses_an_update"
check "handover: a late return that is not answered leaves its origin waiting" \
	is_refuted LATE_RETURN_UNANSWERED 'assertion violated .*has_asked'
