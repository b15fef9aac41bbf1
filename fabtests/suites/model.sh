# The locking of mapped regions, checked exhaustively by spin. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

if ! command -v spin >/dev/null; then
	lacks "the model of mapped regions" spin
	return
fi

# verify [MACRO]: spin writes its verifier and its trail into the current folder.
verify() {
	cp "$root/fabtests/model/mapped.pml" "$scratch" &&
		within 60 env --chdir "$scratch" sh -c \
			"spin ${1:+-D$1} -a mapped.pml && gcc -w -DSAFETY -DMEMLIM=1024 -o pan pan.c && ./pan -n"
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
