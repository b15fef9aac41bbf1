# A trace of NWChem with a delay planted in one rank. fabtests/run sources this.
# Run nothing beside it: ranks that are kept from a processor are late too, and the trace says so.
# shellcheck shell=bash disable=SC2154

# shellcheck source=fabtests/common/nwchem.sh
. "$root/fabtests/common/nwchem.sh"

# The delay is 10 s in all. On a busy machine the others wait several seconds for rank 0's own work.
# Only 4 s of it count toward the length of which a tenth may be unexplained.
nwchem_s_straggler_is_named() {
	local input=methods settings

	choose_settings openmpi4 1
	make_home && mkdir -m 777 "$home/traces" &&
		within 60 "$root/scripts/mpi-compile" openmpi4 -shared -fPIC "$root/fabtests/layer/straggler.c" -o "$home/straggler.so" &&
		run_nwchem "${settings[@]}" "FI_RATCHET_TRACE=$home/traces" "$home/scripts/mpi-hosts" openmpi4 1 3 \
			env "LD_PRELOAD=$home/straggler.so" "$home/build/bin/fi_ratchet_run" nwchem.openmpi &&
		prints_json '.by_rank[0].rank == 2 and .by_rank[0].computation > 9.9 and .waits[0].peer == "rank 2" and
			.unexplained < 0.1 * (.elapsed - 6)' "$build/bin/fi_ratchet_trace" "$home/traces" --json -o /dev/null
}

if command -v nwchem.openmpi >/dev/null; then
	check "a trace of NWChem names a rank with a planted delay" nwchem_s_straggler_is_named
else
	lacks "a trace of NWChem" NWChem
fi
