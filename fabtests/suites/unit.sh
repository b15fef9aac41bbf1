# The provider's parts, each alone. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

for source in "$root"/fabtests/unit/*.c; do
	name=$(basename "$source" .c)
	check_cmocka "unit/$name" "$build/fabtests/unit/$name"
done
