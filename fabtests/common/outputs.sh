# What the suites expect of a command's output files. They source this.
# shellcheck shell=bash disable=SC2016,SC2154

written=$scratch/written
cc -D_GNU_SOURCE -shared -fPIC "$root/fabtests/mock/quota/quota.c" -ldl -o "$scratch/quota.so"

# over_quota FILE COMMAND...: the command fails for that file, whose error comes only when it is closed.
over_quota() {
	exits_with 2 "Disk quota exceeded" env "OVER_QUOTA=$1" "LD_PRELOAD=$scratch/quota.so" \
		"ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0" "${@:2}"
}

# needs_stdout COMMAND...: it fails, with the cause, for each way in which its standard output can.
needs_stdout() {
	rm -f "$scratch/pipe" && mkfifo "$scratch/pipe" &&
		exits_with 2 "standard output: No space left" sh -c 'exec "$@" >/dev/full' - "$@" &&
		exits_with 2 "standard output: Bad file descriptor" sh -c 'exec "$@" <&- >&-' - "$@" &&
		exits_with 2 "standard output: Broken pipe" sh -c 'exec 3<>"$0" >"$0" 3<&- "$@"' "$scratch/pipe" "$@" &&
		over_quota "$written" sh -c 'exec "$@" >"$0"' "$written" "$@"
}

# spares FILE COMMAND...: the command refuses to write, and that file is as it was.
spares() {
	cp "$1" "$scratch/before" && exits_with 2 "it is the same file as" "${@:2}" && within 10 cmp "$1" "$scratch/before"
}

# spares_by_any_name FILE COMMAND...: the same, with each name of the file as the command's last argument.
spares_by_any_name() {
	local name

	ln -sf "$1" "$scratch/symbolic" && ln -f "$1" "$scratch/hard" || return
	for name in "$1" "${1%/*}/./${1##*/}" "$scratch/symbolic" "$scratch/hard"; do
		spares "$@" "$name" || return
	done
}
