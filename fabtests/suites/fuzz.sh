# A short seeded run of each fuzz target. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

if ! command -v clang >/dev/null; then
	lacks fuzzing clang
	return
fi

# fuzzes TARGET: frames must reach strided pieces on both kinds of region.
fuzzes() {
	local runs=30000

	# Each of its inputs makes and maps a file.
	[[ $1 != key ]] || runs=6000
	within 300 "$root/scripts/fuzz" -seed=1,-runs=$runs "$1" && ! grep -qE '\bstrided_(ordinary|mapped)=0\b' "$output"
}

for source in "$root"/fabtests/fuzz/*.c; do
	name=$(basename "$source" .c)
	check "fuzz/$name" fuzzes "$name"
done
