# Runs the suites verbs, iwarp and cuts in the guest, and adds their counts. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

if ! command -v qemu-system-x86_64 >/dev/null; then
	lacks "the Soft-RoCE guest" qemu-system-x86
	return
fi
for library in mpich openmpi5; do
	prepare "$library: compiling" within 120 "$root/scripts/mpi-compile" $library -O2 -I"$root" \
		"$root"/fabtests/mpi/*.c -o "$scratch/cases-$library"
done
# shellcheck source=fabtests/common/layer.sh
. "$root/fabtests/common/layer.sh"
prepare "compiling the layer's cases" compile_cases openmpi4

GUEST_TIMEOUT=1100 "$root/scripts/soft-roce-guest" env RATCHET_ISOLATED=1 "CI=${CI:-}" "BUILD=$build" \
	"RATCHET_ENVIRONMENTS=$environments" "PROGRAMS=$scratch" "$root/fabtests/run" ${pattern:+-k "$pattern"} \
	verbs iwarp cuts 2>&1 |
	tee "$output" | grep --line-buffered -vE '^[0-9]+ passed, |^run: no test '
if [[ $(grep -v '^run: no test ' "$output" | tail -n 1) =~ ^([0-9]+)\ passed,\ ([0-9]+)\ failed,\ ([0-9]+) ]]; then
	passed=$((passed + BASH_REMATCH[1])) failed=$((failed + BASH_REMATCH[2])) skipped=$((skipped + BASH_REMATCH[3]))
else
	fail "the guest did not finish"
fi
