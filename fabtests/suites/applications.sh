# Other people's programs: NWChem, Intel MPI and its benchmarks, and fi_pingpong. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# shellcheck source=fabtests/common/nwchem.sh
. "$root/fabtests/common/nwchem.sh"

launch=$root/scripts/mpi-launch

# energies HOSTS RANKS_PER_HOST [SETTING]...
energies() {
	run_nwchem "${@:3}" "$home/scripts/mpi-launch" openmpi4 "$1" "$2" nwchem.openmpi
}

# has_energies: one for each task, and each as in $expected.
has_energies() {
	echo "expected $expected, got $energies" >>"$output"
	awk -v expected="$expected" -v tasks="$(grep -c '^task' "$home/${input:-water}.nw")" '{
		for (split(expected, right); i < tasks; i++)
			wrong += ($(i + 1) - right[i + 1]) ^ 2 >= 1e-16
		exit wrong || NF != tasks
	}' <<<"$energies"
}

# With `true` in place of fi_ratchet_info there are no settings.
nwchem_runs_alone() {
	make_home && energies 1 2 RATCHET_INFO=true OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm,pt2pt \
		OMPI_MCA_mpi_yield_when_idle=1 && holds "$(total '[a-z]*_bytes_sent') == 0" && expected=$energies
}

# nwchem_agrees HOSTS RANKS_PER_HOST: and every rank's traffic went over the first rail.
nwchem_agrees() {
	local counter=${FI_RATCHET_RAILS%%,*}_bytes_sent

	energies "$1" "$2" && holds "$(grep -c "$counter=[1-9]" "$output") == $1 * $2 && $(total "$counter") > 1000000" &&
		has_energies
}

# Its sums of doubles are then a lock, a get and a put, so the atomics are those locks and its counters.
nwchem_agrees_with_atomics() {
	OMPI_MCA_osc_rdma_priority=50 nwchem_agrees 2 1 && holds "$(total atomics_uint64) > 10000"
}

if command -v nwchem.openmpi >/dev/null; then
	expected=
	prepare "NWChem over Open MPI's own transports" nwchem_runs_alone
	FI_RATCHET_RAILS=local,tcp check "NWChem gives an ordinary user the same energies on 2 hosts of 2" nwchem_agrees 2 2
	# The whole input takes four million frames.
	input=scf FI_RATCHET_RAILS=tcp check "and the same SCF energy over tcp" nwchem_agrees 2 2
	for rails in local,tcp tcp; do
		FI_RATCHET_RAILS=$rails check "and both with osc/rdma, over ${rails%%,*}" nwchem_agrees_with_atomics
	done
else
	lacks NWChem NWChem
fi

# nwchem_is_served LIBRARY BUILD HOSTS RANKS_PER_HOST: the energies are those of NWChem alone on one rank.
nwchem_is_served() {
	local input=methods expected="-74.9639098175 -75.3141364103 -75.0141971816" settings

	choose_settings "$1" "$3"
	make_home && run_nwchem "${settings[@]}" "$home/scripts/mpi-hosts" "$1" "$3" "$4" \
		"$home/build/bin/fi_ratchet_run" "nwchem.$2" && has_energies &&
		holds "$(total operations_served) > 10000 + 99 * $(total operations_declined)" &&
		holds "($3 > 1) == ($(total tcp_frames_sent) > 0)"
}

for pair in "openmpi4 openmpi" "mpich4 mpich"; do
	name="NWChem for ${pair#* } through the layer"
	# shellcheck disable=SC2086
	if command -v "nwchem.${pair#* }" >/dev/null; then
		check "$name, 1 host of 2" nwchem_is_served $pair 1 2
		check "$name, 2 hosts of 2" nwchem_is_served $pair 2 2
	else
		lacks "$name" "nwchem-${pair#* }"
	fi
done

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

# It starts although it asks for automatic progress, and gets neither a thread's atomics nor a NIC.
is_recognised_unasked() {
	FI_RATCHET_PROFILE=none FI_LOG_LEVEL=info MPIR_CVAR_CH4_OFI_ENABLE_DATA_AUTO_PROGRESS=1 exits_with 0 "passed: " \
		"$launch" intel 2 1 "$scratch/cases-intel" quad disable_shm_accumulate=true accumulate_ops=same_op &&
		grep -qF "progress is manual" "$output" && grep -qF "the CPU route: the hints are an MPI library's" "$output"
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
	check "Intel MPI, no profile, asking for automatic progress: quad" is_recognised_unasked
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
