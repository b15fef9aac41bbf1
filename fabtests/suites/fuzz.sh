# A short seeded run of each fuzz target. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

if ! command -v clang >/dev/null; then
	lacks fuzzing clang
	return
fi
for source in "$root"/fabtests/fuzz/*.c; do
	name=$(basename "$source" .c)
	check "fuzz/$name" within 300 "$root/scripts/fuzz" -seed=1,-runs=30000 "$name"
done
