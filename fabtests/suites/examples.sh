# The libfabric programs in docs/examples, built as the docs say. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

for name in mapped strided collectives persistent harmonize straggler; do
	# shellcheck disable=SC2046
	prepare "$name.c builds" within 60 cc -Wall -Wextra -Werror -I"$root/prov/include" "$root/docs/examples/$name.c" \
		$(pkg-config --cflags --libs libfabric) -o "$scratch/$name"
done

# names_the_straggler SETTING...
names_the_straggler() {
	local folder=$scratch/straggled pid

	exits_with 0 straggler env "$@" "FI_RATCHET_TRACE=$folder" "$scratch/straggler" || return
	pid=$(grep -o '[0-9]*$' "$output")
	prints_json "(.partial | not) and .endpoints == 3 and .by_rank[0].pid == $pid and .by_rank[0].computation > 2.25 and
		any(.by_operation[]; .name == \"collective\")" "$build/bin/fi_ratchet_trace" "$folder" --json
}

check "the mapped counter gives out each task once" exits_with 0 "add up to 49995000" "$scratch/mapped"
check "the strided patches overlap" exits_with 0 "diagonal is 1 2 3 3 2 1 0 0" "$scratch/strided"
check "the collectives give pi" exits_with 0 "member 2 has 3.141592654" "$scratch/collectives"
check "the persistent sums add up" exits_with 0 "ends with 106050" "$scratch/persistent"
check "harmonize starts trials" exits_with 0 "of 200 trials" "$scratch/harmonize"
check "the trace names the straggler" names_the_straggler FI_RATCHET_RAILS=local
check "and over tcp with automatic progress, in the same folder" names_the_straggler FI_RATCHET_RAILS=tcp FI_RATCHET_PROGRESS=auto
