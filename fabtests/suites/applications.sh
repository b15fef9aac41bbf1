# Other people's programs: NWChem, Intel MPI and its benchmarks, and fi_pingpong. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

launch=$root/scripts/mpi-launch

# energies COMMAND...: runs NWChem in an empty folder, and leaves its two energies in $energies.
energies() {
	within 200 env --chdir "$(mktemp -d -p "$scratch")" "$@" nwchem.openmpi "$root/fabtests/data/water.nw" || return
	energies=$(awk '/Total (SCF|DFT) energy/ { printf "%s ", $NF }' "$output")
}

nwchem_runs_alone() {
	energies mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 --mca pml ob1 --mca btl self,vader --mca osc pt2pt,sm &&
		expected=$energies
}

# Its sums of doubles are a lock, a get and a put, so the atomics are those locks and its counters.
nwchem_agrees() {
	energies FI_RATCHET_STATS=1 "$launch" openmpi4 2 1 && holds "$(total atomics_uint64) > 10000" &&
		holds "$(total "${FI_RATCHET_RAILS%%,*}_bytes_sent") > 1000000" || return
	echo "expected $expected, got $energies" >>"$output"
	awk '{ exit !(NF == 4 && ($1 - $3) ^ 2 < 1e-16 && ($2 - $4) ^ 2 < 1e-16) }' <<<"$expected $energies"
}

if command -v nwchem.openmpi >/dev/null; then
	expected=
	check "NWChem over Open MPI's own transports" nwchem_runs_alone
	for rails in local,tcp tcp; do
		FI_RATCHET_RAILS=$rails check "NWChem gives the same energies over ${rails%%,*}" nwchem_agrees
	done
else
	lacks NWChem NWChem
fi

# benchmarks PROGRAM LEAST: that many of its benchmarks ran to the end, over the provider.
benchmarks() {
	FI_RATCHET_STATS=1 exits_with 0 "All processes entering MPI_Finalize" "$launch" intel 2 1 "$intel_prefix/bin/$1" \
		-iter 20 -msglog 3:20 && holds "$(grep -c '^# Benchmarking' "$output") >= $2" &&
		holds "$(total "${FI_RATCHET_RAILS}_bytes_sent") + $(total local_bytes_moved) > 100000000"
}

# applies_every_element HOSTS RANKS_PER_HOST CASE: unlike MPICH, it adds the strided ones too.
applies_every_element() {
	FI_RATCHET_STATS=1 exits_with 0 "passed: " "$launch" intel "$1" "$2" "$scratch/cases-intel" "$3" \
		disable_shm_accumulate=true && holds "$(total atomics_cpu) == $(total elements) + $(total strided)"
}

# Intel's set-up script puts its own libfabric and providers first.
works_after_intels_set_up() (
	export LD_LIBRARY_PATH=$intel_prefix/lib FI_PROVIDER_PATH=$intel_prefix/lib
	eval "$("$build/bin/fi_ratchet_info" --mpi intel)" && applies_every_element 2 1 tickets
)

if within 120 "$root/scripts/mpi-compile" intel -O2 -I"$root" "$root"/fabtests/mpi/*.c -o "$scratch/cases-intel"; then
	for rail in local tcp; do
		export FI_RATCHET_RAILS=$rail
		check "Intel MPI, $rail: IMB-RMA" benchmarks IMB-RMA 15
		check "Intel MPI, $rail: IMB-MPI1" benchmarks IMB-MPI1 15
		for name in tickets lock overlap order dynamic quad; do
			check "Intel MPI, $rail, 2 hosts of 2: $name" applies_every_element 2 2 $name
		done
		unset FI_RATCHET_RAILS
	done
	FI_RATCHET_RAILS=tcp check "Intel MPI, in its own environment" works_after_intels_set_up
else
	lacks "Intel MPI" "Intel MPI"
fi

# pingpongs MODE: every size, with the data checked. Its own default port is an ephemeral one.
pingpongs() {
	local server status port=27592 command=(fi_pingpong -p ratchet -e rdm -m "$1" -c -I 10 -S all)

	timeout 100 "${command[@]}" -B $port >"$scratch/server" 2>&1 &
	server=$!
	for _ in {1..50}; do
		[[ -z $(ss --no-header --listening --tcp "sport = $port") ]] || break
		sleep 0.1
	done
	within 100 "${command[@]}" -P $port 127.0.0.1
	status=$?
	wait $server || status=1
	sed 's/^/server: /' "$scratch/server" >>"$output"
	((!status)) && grep -q '^1m ' "$output"
}

for rail in local tcp; do
	for mode in msg tagged; do
		FI_RATCHET_RAILS=$rail check "fi_pingpong, $rail, $mode" pingpongs $mode
	done
done
