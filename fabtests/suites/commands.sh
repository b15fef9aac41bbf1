# The commands, as users run them. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# shellcheck source=fabtests/common/outputs.sh
. "$root/fabtests/common/outputs.sh"

bench=$build/bin/fi_ratchet_bench

exports_only_the_entry_point() {
	within 10 nm --dynamic --defined-only --just-symbols "$build/lib/libratchet-fi.so" &&
		[[ $(<"$output") == fi_prov_ini ]]
}

# The unit tests see only the instruction sets of the processor that they run on.
never_fuses() {
	within 60 objdump --disassemble "$build"/obj/atomics/kernels-*.o && ! grep -qE '\sv?fn?m(add|sub|la|ls)' "$output"
}

check "no kernel fuses a product with a sum" never_fuses
check "fi_info shows the endpoint" exits_with 0 FI_EP_RDM fi_info -p ratchet -v
check "fi_info documents the settings" exits_with 0 FI_RATCHET_RAILS fi_info -e
check "only fi_prov_ini is exported" exports_only_the_entry_point

# listeners_of PID: the protocol and the port of each that its children have.
listeners_of() {
	ss --no-header --listening --numeric --tcp --udp --processes | grep -E "pid=($(pgrep -d '|' -P "$1" || echo none))," |
		awk '{ sub(/.*:/, "", $5); print $1, $5 }' | sort
}

# ss also shows the UDP socket that only sends nudges.
keeps_to_a_range_of_ports() {
	local job tries

	FI_TCP_PORT_LOW_RANGE=27610 FI_TCP_PORT_HIGH_RANGE=27619 "${with_libfabric[@]}" "$bench" -p ratchet/auto@tcp -t idle -r 30 >/dev/null &
	job=$!
	for ((tries = 0; tries < 200 && $(listeners_of $job | tee "$output" | grep -c ' 2761.$') < 4; tries++)); do
		sleep 0.05
	done
	kill $job
	wait $job
	holds "$(grep -c '^tcp 2761.$' "$output") == 2 && $(grep -c '^udp 2761.$' "$output") == 2 && $(grep -c ^tcp "$output") == 2"
}

for version in system 2.6; do
	! use_libfabric $version || check "libfabric $version: rails and nudges keep to tcp's range of ports" keeps_to_a_range_of_ports
done
check "bench measures every case on both rails" prints_json \
	'(.cases | length) == 22 and all(.cases[]; .ratio > 0 and all(.results[]; .median > 0))' \
	"$bench" -p ratchet@local -p ratchet@tcp -r 1 -T 5 --json
check "bench measures a stock provider" exits_with 0 "x tcp;ofi_rxm" \
	"$bench" -p ratchet -p 'tcp;ofi_rxm' -t ' Fetch-Add, sum-1m' -r 1 -T 5
check "bench measures the machine's limits, which are no rivals" prints_json \
	'all(.cases[]; .limit_ratio > 0 and .ratio == null and all(.results[]; .median > 0))' \
	"$bench" -p ratchet -p bare-memory -p ' Bare-TCP' -t fetch-add,sum-1m -r 1 -T 5 --json
check "bench measures mapped regions beside a plain loop" prints_json \
	'all(.cases[]; .ratio > 0) and .cases[0].limit_ratio > 0 and .cases[1].limit_ratio > 0' \
	"$bench" -p ratchet/handle -p ratchet/Mapped@local -p bare-loop -t fetch-add,sum-1m,write,read,sum-rows -r 1 -T 5 --json
check "bench has no handle over a network" prints_json '.cases[0].results | map(.outcome) == ["measured", "unsupported"]' \
	"$bench" -p ratchet/mapped@tcp -p ratchet/handle@tcp -t fetch-add -r 1 -T 5 --json
check "bench measures rows beside a contiguous sum" exits_with 0 "x ratchet/contiguous" \
	"$bench" -p ratchet -p ratchet/contiguous -t sum-rows -r 1 -T 5
# The clock may start just before a poll, so the round must be long beside the target's 1 ms.
check "bench's busy target makes manual progress wait" prints_json '.cases[0].results[1].median > 900 and .cases[0].ratio > 0' \
	"$bench" --auto-progress -p ratchet -p ratchet/manual -t busy -r 1 -T 100 --json
check "bench measures an idle endpoint" prints_json '.cases[0] | .unit == "%" and .results[0].median < 10' \
	"$bench" -p ratchet/auto -t idle -r 1 --json
if [[ -x $mpich_prefix/bin/ucx_perftest ]]; then
	check "bench gives ucx_perftest its turns" exits_with 0 "x ucx_perftest" \
		env "PATH=$PATH:$mpich_prefix/bin" "$bench" -p ratchet/handle -p ucx_perftest -t fetch-add -r 1 -T 5
fi
check "bench can do without ucx_perftest" prints_json '.cases[0].results[1] | .outcome == "unsupported" and (.problem | test("cannot run"))' \
	env PATH=/nonexistent "$bench" -p ratchet -p ucx_perftest -t fetch-add -r 1 -T 5 --json
check "bench refuses an unknown variant" exits_with 2 'no variant "nosuch"' "$bench" -p ratchet/nosuch
check "bench keeps a provider's name as text" prints_json \
	'.cases[0].results[0] | .provider == "a\"b\\\tc\ufffd" and .outcome == "unsupported"' \
	"$bench" -p $'a"b\\\tc\xff' -t write --json
check "bench says when nothing ran" exits_with 77 "no provider" "$bench" -p nosuch -t write
check "bench refuses an unknown case" exits_with 2 'no case "nosuch"' "$bench" -p ratchet -t nosuch
check "bench refuses a bad number" exits_with 2 "--rounds needs" "$bench" -p ratchet -r -1
check "the demo is exact" exits_with 0 "The result is exact" "$root/scripts/demo"

info=$build/bin/fi_ratchet_info

# settings_survive_a_shell FOLDER
settings_survive_a_shell() {
	local settings

	mkdir "$1" && cp "$build/lib/libratchet-fi.so" "$1" &&
		settings=$(FI_PROVIDER_PATH=$1 timeout 10 "$info" --mpi mpich 2>"$output") &&
		[[ $(eval "$settings" && printenv FI_PROVIDER_PATH) == "$1" ]]
}

comes_last() {
	within 60 fi_info && [[ $(grep '^provider: ' "$output" | uniq | grep -n ratchet) != 1:* ]] &&
		[[ $(grep '^provider: ' "$output" | tail -n 1) == "provider: ratchet" ]]
}

# The file of regions may not grow past its first page.
# shellcheck disable=SC2016
cannot_allocate() {
	prints_json '(.mapped_regions | (.works | not) and (.finding | test("cannot allocate"))) and .strided_operations.works' \
		env FI_RATCHET_RAILS=tcp prlimit "--fsize=$(getconf PAGESIZE)" sh -c '"$0" --json | jq -c "del(.actors)"' "$info"
}

trial_leaves_no_record() {
	mkdir "$scratch/traces" && exits_with 0 "Mapped regions: yes" env FI_RATCHET_STATS=1 "FI_RATCHET_TRACE=$scratch/traces" \
		FI_RATCHET_RAILS=local "$info" && grep -q '^Strided operations: yes' "$output" &&
		! grep -q atomics_issued "$output" && rmdir "$scratch/traces"
}

check "info tries mapped regions and strided operations" prints_json \
	'.mapped_regions.works and .strided_operations.works' "$info" --json
check "and says so, with no trace or statistics" trial_leaves_no_record
check "info says that tcp alone maps nothing" prints_json \
	'(.mapped_regions | (.works | not) and (.finding | test("local rail"))) and .strided_operations.works' \
	env FI_RATCHET_RAILS=tcp "$info" --json
check "info says why a region cannot be allocated" cannot_allocate
check "fi_info lists Ratchet after the stock providers" comes_last
check "MPI settings keep a path as text" settings_survive_a_shell "$scratch/it's a \$(false) \"folder\""
check "MPI settings name what Open MPI must hand on" prints_json \
	'.OMPI_MCA_mca_base_env_list == "FI_PROVIDER;FI_PROVIDER_PATH;LD_PRELOAD;FI_RATCHET_STATS"' \
	env FI_RATCHET_STATS=1 "$info" --mpi ' OpenMPI ' --json
check "an unknown MPI library is refused" exits_with 2 "mpich, openmpi or intel" "$info" --mpi lam

for program in bench check info qualify trace; do
	check "$program --help needs its output" needs_stdout "$build/bin/fi_ratchet_$program" --help
done
check "info needs its output" needs_stdout "$info"
check "and so does its JSON" needs_stdout "$info" --json
check "and its settings for MPI" needs_stdout "$info" --mpi mpich
check "bench needs its output" needs_stdout "$bench" -p ratchet -t write -r 1 -T 1 --json

# tells_once TEXT VARIABLE: that is the one line on stderr, and the provider works. It is found twice.
tells_once() {
	local expected="libfabric:ratchet: $1"

	prints_json '.domains | length > 0' env "$2=1" "FI_PROVIDER_PATH=$build/lib:$build/lib" "$info" --json &&
		holds "$json_status == 0" && [[ $(grep '^libfabric:' "$output") == "$expected" ]]
}

# suggests VARIABLE MISSPELLING...
suggests() {
	local name

	for name in "${@:2}"; do
		tells_once "$name is not a setting, and is ignored; did you mean $1?" "$name" || return
	done
}

each_misspelling_gets_a_line() {
	exits_with 0 FI_EP_RDM env FI_RATCHET_RAIL=tcp FI_RATCHET_STAT= $'FI_RATCHET_A\nB=1' \
		"FI_RATCHET_$(printf 'X%.0s' {1..1000})=1" fi_info -p ratchet &&
		holds "$(grep -c '^libfabric:ratchet: FI_RATCHET_.* is not a setting' "$output") == 4"
}

# Those that the project sets or reads anywhere.
own_variables_are_settings() {
	local variables

	mapfile -t variables < <(cd "$root" && grep -rhoP --exclude=commands.sh \
		'FI_RATCHET_[A-Z_]+(?==)|(?<=\$|\$\{|env\(")FI_RATCHET_[A-Z_]+' \
		prov util fabtests scripts docs README.md | sort -u)
	holds "${#variables[@]} >= 8" && exits_with 0 FI_EP_RDM env "${variables[@]/%/=}" fi_info -p ratchet &&
		! grep -q 'is not a setting' "$output"
}

check "a misspelt variable is named, with the nearest" suggests FI_RATCHET_TIMEOUT FI_RATCHET_TIMEOTU FI_RATCHET_TIME_OUT \
	FI_RATCHET_TIMEOUT_SECONDS fi_ratchet_timeout FI_RACHET_TIMEOUT
check "a variable that is near none is named" tells_once \
	"FI_RATCHET_COLOUR is not a setting, and is ignored; fi_info -e lists them" FI_RATCHET_COLOUR
check "each misspelt variable gets one line" each_misspelling_gets_a_line
check "the project's own variables are all settings" own_variables_are_settings
