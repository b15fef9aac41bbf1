# fi_ratchet_qualify, and the benchmark across hosts. fabtests/run sources this.
# shellcheck shell=bash disable=SC2016,SC2154

qualify=$build/bin/fi_ratchet_qualify
bench=$build/bin/fi_ratchet_bench
two_nodes=$root/fabtests/rails/two-nodes
two_links=("$root/scripts/shaped-links" "10gbit,10gbit")

# begin_half NAME: each half of the suite has a report of its own.
begin_half() {
	report="$scratch/$1 \"report\" \$(false)"
	briefly=(--quick --tests once --output "$report")
}

# reports PATTERN...: the report is whole, and has a line that matches each.
reports() {
	local line

	for line in '^=== end of the report$' "$@"; do
		grep -qE -- "$line" "$report" && continue
		{ head -n 30 "$report" && echo "the report lacks $line"; } >>"$output"
		return 1
	done
}

# with_stand_in TOOL SCRIPT: $stand_ins is a folder of the commands, where that shell script is the tool.
with_stand_in() {
	stand_ins=$scratch/stand-ins
	rm -rf "$stand_ins" && mkdir "$stand_ins" && cp "$qualify" "$stand_ins" &&
		ln -s "$build"/bin/fi_ratchet_{bench,check,info} "$stand_ins" && rm "$stand_ins/fi_ratchet_$1" &&
		printf '#!/bin/bash\nreal=%q\n%s\n' "$build/bin/fi_ratchet_$1" "$2" >"$stand_ins/fi_ratchet_$1" &&
		chmod +x "$stand_ins/fi_ratchet_$1"
}

# With no setting at all, as a launcher may leave a node.
covers_two_rails() {
	exits_with 0 "Conclusion: passed" env -u FI_PROVIDER_PATH FI_SITE_AUTH_KEY=hunter2 SITE_PASSWORD=hunter2 \
		$'FI_SITE_NOTE=a\e[2J\n=== forged' "${two_links[@]}" "$two_nodes" 10.201.0.2 "$qualify" "${briefly[@]}" &&
		reports '^'{check,bench}' '{tcp:rail0,tcp:rail1,'all rails',local}' +pass' '^Note: tcp:ratchet0 on node 2 has no partner' \
			'^    fetch-add +us +[0-9.]+ +[0-9.]+ +[0-9.]+x tcp;ofi_rxm@rail0@rail0' 'statistics: .* tcp2_bytes_received=[0-9]{6}' \
			'^    locked memory +[0-9u]' "FI_SITE_NOTE='a\?\[2J" '^    === forged' && ! grep hunter2 "$report" >>"$output"
}

covers_the_nic_route() {
	exits_with 0 "Conclusion: passed" "${on_mock_nics[@]}" FI_RATCHET_RAILS=mocknic:mock1 CLIENT_SETTINGS=FI_RATCHET_RAILS=mocknic:mock0 \
		"$two_nodes" 127.0.0.1 "$qualify" "${briefly[@]}" &&
		reports '^'{check,bench}' nic-mock1 with nic-mock0 +pass' '^    domain +nic-mock1' 'statistics: .* atomics_nic_direct=[1-9]'
}

# The mock's NICs reach no other namespace, and Ratchet then goes on over tcp.
is_not_fooled_by_tcp() {
	exits_with 1 "Conclusion: FAILED" "${on_mock_nics[@]}" FI_RATCHET_RAILS=mocknic:mock0 "${two_links[@]}" \
		sh -c 'ip link delete ratchet0 && exec "$@"' - "$two_nodes" 10.201.0.2 "$qualify" "${briefly[@]}" --timeout 2 &&
		reports '^contact mocknic:mock0 +FAILED .* does not reach' '^    once +pass' '^check nic-mock0 +skipped'
}

leaves_out_a_dead_rail() {
	exits_with 1 "Conclusion: FAILED" env FI_RATCHET_RAILS=tcp:rail0,tcp:rail1 "${two_links[@]}" sh -c \
		'ip neighbour add 10.201.0.2 dev rail0 lladdr 02:00:00:00:00:01 && exec "$@"' - \
		"$two_nodes" 10.201.1.2 "$qualify" "${briefly[@]}" --timeout 1.5 &&
		reports '^contact tcp:rail0 +FAILED .* does not reach' '^check tcp:rail0 +skipped' '^bench all rails +pass'
}

on_loopback=(env FI_RATCHET_RAILS=tcp:lo "$two_nodes" 127.0.0.1)

# The program is taken out as the manual says. A quick search may end before a call is dropped, and a long one ends there.
keeps_a_failure_s_program() {
	with_stand_in check 'FI_PROVIDER_PATH+=:${real%/*}/../fabtests/mock FAULTY_MODE=dropped exec "$real" "$@" -p faulty -T 20' &&
		exits_with 1 "Conclusion: FAILED" "${on_loopback[@]}" "$stand_ins/fi_ratchet_qualify" "${briefly[@]}" \
			--tests counters --timeout 1.5 &&
		reports '^check tcp:lo +FAILED .* counters \(' '^bench tcp:lo +pass' &&
		sed -n '/^--- standalone program counters.c/,/^[-=]/s/^    //p' "$report" >"$scratch/counters.c" &&
		within 60 cc "$scratch/counters.c" -o "$scratch/counters" -lfabric -lm -lpthread
}

stuck='echo $$ >>"$0.pids"; exec sleep 100'

has_left_no_process() {
	local pid

	while read -r pid; do
		timeout 5 tail --pid "$pid" --sleep-interval 0.1 --follow /dev/null || return
	done <"$stand_ins/fi_ratchet_check.pids"
}

# The stand-in floods its output, and ignores SIGTERM.
ends_a_stuck_step() {
	with_stand_in check "trap '' TERM; seq 100000; $stuck" &&
		exits_with 1 "Conclusion: FAILED" env FI_RATCHET_RAILS=local "$two_nodes" 127.0.0.1 "$stand_ins/fi_ratchet_qualify" \
			--quick --output "$report" --deadline 3 &&
		reports '^check local +FAILED .* within 3 s' '^bench local +pass' '^    1$' 'bytes are left out' '^    100000$' &&
		has_left_no_process
}

# survives SIGNAL NODE STATUS STATUS: one node gets the signal in the first step, and the two end with those.
survives() {
	local nodes=() statuses=() node

	with_stand_in check "$stuck" || return
	FI_RATCHET_RAILS=tcp:lo TMPDIR=$scratch "$stand_ins/fi_ratchet_qualify" --server --output "$report" --deadline 20 >"$output" 2>&1 &
	nodes[1]=$!
	FI_RATCHET_RAILS=tcp:lo "$stand_ins/fi_ratchet_qualify" 127.0.0.1 2>/dev/null &
	nodes[2]=$!
	timeout 60 sh -c 'until [ "$(cat "$0" 2>/dev/null | wc -l)" = 3 ]; do sleep 0.1; done' "$stand_ins/fi_ratchet_check.pids"
	kill "-$1" "${nodes[$2]}"
	for node in 1 2; do
		timeout 30 tail --pid "${nodes[node]}" --sleep-interval 0.1 --follow /dev/null || kill -KILL "${nodes[node]}"
		wait "${nodes[node]}"
		statuses[node]=$?
	done
	holds "${statuses[1]} == $3 && ${statuses[2]} == $4" && has_left_no_process &&
		reports '^Conclusion: interrupted' '^contact tcp:lo +interrupted' '^check tcp:lo +not run' '^=== node 2'
} 2>/dev/null

# The ranks meet through a file, and the checkers that they start must not take themselves for ranks.
is_launched_by() {
	FI_RATCHET_RAILS=tcp:lo exits_with 0 "Conclusion: passed" unshare --uts sh -c 'hostname localhost && cd "$0" && exec "$@"' \
		"$scratch" "$@" "$qualify" "${briefly[@]}" && reports '^check tcp:lo +pass' && ! compgen -G "$scratch/.fi_ratchet_qualify*"
}

# Open MPI binds each of two ranks to a core.
is_launched_by_open_mpi() {
	is_launched_by mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to core:overload-allowed -n 2 --map-by node &&
		holds "$(grep -c "^    processors allowed $(nproc) of" "$report") == 2"
}

# srun only sets these variables and starts the processes.
as_srun=(env SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=7 bash -c 'SLURM_PROCID=1 "$@" & SLURM_PROCID=0 "$@" && wait $!' -)
# In a Slurm job, Open MPI gives only the other node's rank a step.
as_mpirun_in_slurm=(env OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=5 SLURM_JOB_ID=7 bash -c
	'OMPI_COMM_WORLD_RANK=1 SLURM_STEP_ID=0 "$@" & OMPI_COMM_WORLD_RANK=0 "$@" && wait $!' -)

finds_no_rail_in_common() {
	exits_with 77 "no rail joins" env CLIENT_SETTINGS=FI_RATCHET_RAILS=local "${on_loopback[@]}" "$qualify" "${briefly[@]}"
}

names_a_bad_setting() {
	exits_with 2 "failed on node 2" env CLIENT_SETTINGS=FI_RATCHET_RAILS=nosuch "${on_loopback[@]}" "$qualify" "${briefly[@]}" &&
		reports 'FI_RATCHET_RAILS names nosuch'
}

refuses_misuse() {
	exits_with 2 "it needs two nodes" "$qualify" &&
		exits_with 2 "a server takes no address" "$qualify" --server 127.0.0.1 &&
		exits_with 2 'no test "no;such"' "$qualify" --server --tests 'no;such' &&
		exits_with 2 "--deadline needs" "$qualify" --server --deadline soon &&
		exits_with 2 "and not 8" env PMI_RANK=0 PMI_SIZE=8 "$qualify" &&
		exits_with 2 "No such file" "$qualify" --server --output "$scratch/absent/report" &&
		exits_with 2 "must be a regular file" "$qualify" --server --output /dev/null &&
		exits_with 2 "same file as standard output" "$qualify" --server --output "$output"
}

# benches FILTER STATUS OPTION...
benches() {
	prints_json "$1" "${two_links[@]}" "$two_nodes" 10.201.0.2 "$bench" -t fetch-add -r 1 -T 5 --json "${@:3}" &&
		holds "$json_status == $2"
}

# These have networks of their own, or no fixed port.
check_apart() {
	check "qualify covers two tcp rails between namespaces, and keeps secrets" covers_two_rails
	check "qualify sees that tcp has stood in for a rail" is_not_fooled_by_tcp
	check "qualify goes on without a dead rail" leaves_out_a_dead_rail
	check "qualify runs under Open MPI" is_launched_by_open_mpi
	check "qualify runs under Slurm" is_launched_by "${as_srun[@]}"
	check "qualify runs under Open MPI in a Slurm job" is_launched_by "${as_mpirun_in_slurm[@]}"
	if [[ -x $mpich_prefix/bin/mpiexec ]]; then
		check "qualify runs under MPICH" is_launched_by "$mpich_prefix/bin/mpiexec" -n 2 --map-by node
	else
		lacks "qualify under MPICH" "conda-forge's MPICH"
	fi

	# The second contender's origin has a rail that its target lacks.
	local apart=(-p ratchet@tcp:rail1 -p ratchet@local@tcp:rail1)
	local outcomes='[.cases[0].results[].outcome] == ["measured", "failed"]'
	check "bench across hosts fails with any provider" benches "$outcomes" 1 "${apart[@]}"
	check "bench across hosts can judge the first alone" benches "$outcomes" 0 "${apart[@]}" --judge-first
	check "bench keeps the machine's limits to one host" exits_with 2 "for one machine" "$bench" --server -p bare-tcp
}

check_on_loopback() {
	check "qualify covers the NIC route" covers_the_nic_route
	check "qualify keeps a failure's program, and goes on" keeps_a_failure_s_program
	check "qualify ends a step at its deadline, and goes on" ends_a_stuck_step
	check "qualify's report is whole after SIGTERM" survives TERM 1 143 1
	check "qualify's report is whole after SIGKILL" survives KILL 1 137 1
	check "qualify's report is whole when the other node dies" survives KILL 2 1 137
	check "qualify says when no rail joins the nodes" finds_no_rail_in_common
	check "qualify reports the other node's bad setting" names_a_bad_setting
	check "qualify refuses misuse" refuses_misuse
}

check_half() {
	begin_half "$1"
	"check_$1"
}

side_by_side check_half apart on_loopback
