# The MPI layer and fi_ratchet_run, on each library's own transports. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

# shellcheck source=fabtests/common/layer.sh
. "$root/fabtests/common/layer.sh"

sources=$root/fabtests/layer
chapter=calls,requests,two-windows,edges,fences,groups,locks,fairness,crossed-locks,flushes,datatypes,elements
chapter+=,races,attributes,errors,absence,spinning,finalize
pitfalls=tickets,lock,overlap,order,dynamic,quad,absent-fetch,absent-put,barrier-put,mixed,winners
pitfalls+=,strides,sequence,swaps,windows,flush-all,long-sums,busy-target

# compile NAME ARGUMENT...: for $library, into $scratch/NAME-$library.
compile() {
	within 120 "$root/scripts/mpi-compile" "$library" "${@:2}" -D_GNU_SOURCE -I"$root" -o "$scratch/$1-$library"
}

# job HOSTS RANKS_PER_HOST ARGUMENT...
job() {
	on_hosts "$library" "$@"
}

# says_once TEXT
says_once() {
	holds "$(grep -acF -- "$1" "$output") == 1"
}

matches_headers() {
	local table=open_mpi

	[[ $library == openmpi* ]] || table=mpich
	[[ $library != mpich-abi ]] || table=standard
	compile abi -Wall -Wextra -Werror -DABI=abi_$table "$sources/abi.c" "$root/util/mpi/abi/$table.c" &&
		exits_with 0 " agree with " "$scratch/abi-$library"
}

compile_others() {
	compile pitfalls "$root"/fabtests/mpi/*.c &&
		within 120 env -u MAKEFLAGS make -C "$root" BUILD="$scratch/$library" CFLAGS=-O1 MPICC="scripts/mpi-compile $library" \
			"$scratch/$library/bin/fi_ratchet_check_mpi"
}

# is_judged HOSTS RANKS_PER_HOST
is_judged() {
	job "$1" "$2" "$wrapper" "$scratch/$library/bin/fi_ratchet_check_mpi" --duration 0.02 --seed "$1" --timeout 60 --exclude shared &&
		grep -qF " 0 failed, " "$output" && grep -qF " 0 skipped; " "$output" && served_all
}

# runs NAME LINES ARGUMENT...: a program with that many "passed" lines, which are given as a list.
runs() {
	compile "$1" "${@:3}" && serves "$library" 2 1 "$scratch/$1-$library" "$2"
}

# has_sessions [ARGUMENT]
has_sessions() {
	compile sessions "$sources/sessions.c" && job 2 1 "$wrapper" "$scratch/sessions-$library" "$@" && has_passed sessions &&
		served_all && holds "$(total windows_served) == 2"
}

# Only ROMIO makes windows, and Open MPI has it as a second choice.
serves_files() {
	OMPI_MCA_io=^ompio job 1 2 "$wrapper" "$cases" one-window,files && has_passed one-window,files && served_all
}

shares_with_a_tool() {
	compile tool -shared -fPIC "$sources/tool.c" &&
		job 1 2 env "LD_PRELOAD=$scratch/tool-$library" "$wrapper" "$cases" one-window && served_all &&
		holds "$(total tool_accumulates) == 2 && $(total tool_gathers) == 0"
}

is_linked() {
	compile linked "$sources/profiled.c" -L"$build/lib" -lratchet-mpi "-Wl,-rpath,$build/lib" &&
		job 1 2 "$scratch/linked-$library" && has_passed profiled && served_all
}

# declines KEY TEXT HOSTS RANKS_PER_HOST ARGUMENT...: the last is a list of cases with a window each.
declines() {
	job "${@:3}" && has_passed "${*: -1}" && says_once "the MPI library serves a window, since $2" &&
		holds "$(total "declined_$1") == $(grep -c '^passed: ' "$output") && $(total operations_served) == 0" &&
		holds "$(total operations_declined) > 0"
}

# ends_with TEXT HOSTS RANKS_PER_HOST ARGUMENT...: the job fails by itself. Its errors reach the launcher late, as on a busy node.
ends_with() {
	# shellcheck disable=SC2016
	job "$2" "$3" bash -c 'exec "$@" 2> >(read -r line && sleep 0.05 && echo "$line" >&2 && cat >&2)' - "${@:4}"
	holds "$? != 0 && $? != 124" && grep -aqF -- "$1" "$output"
}

reports() {
	job 2 2 "$wrapper" --report --require "$cases" one-window && says_once "report for 4 ranks" &&
		says_once "windows: 1 served, 0 declined" && says_once "operations: 4 served, 0 left" &&
		grep -qE '^  mapped memory +cpu +2 +16$' "$output" && grep -qE '^  between hosts +cpu +2 +16$' "$output" &&
		says_once "rails of rank 0: local, tcp:eth0" && says_once "waiting: "
}

costs_nothing() {
	local threads

	job 1 2 "$cases" no-window && threads=$(total threads) && job 1 2 "$wrapper" "$cases" no-window &&
		holds "$(total threads) == $threads && $(grep -c '^ratchet-mpi: ' "$output") == 2"
}

has_many_windows() {
	job 1 "$1" prlimit --nofile=1024 "$wrapper" "$cases" many-windows && has_passed many-windows && served_all &&
		holds "$(total windows_served) == 1000"
}

reports_a_loss() {
	ends_with "fi_ratchet_run: MPI_Fetch_and_op: an operation on rank 1 failed" 2 1 "$wrapper" "$cases" lost &&
		has_passed lost
}

check_languages() {
	local fortran=(--fortran "$sources/windows.F90")

	check "$library: PMPI_ names" runs profiled profiled "$sources/profiled.c"
	check "$library: another profiling tool" shares_with_a_tool
	check "$library: linked with -lratchet-mpi" is_linked
	[[ $library == openmpi4 ]] || check "$library: sessions" has_sessions
	[[ $library == openmpi4 ]] || check "$library: a session outlives MPI_Finalize" has_sessions with-world
	# conda-forge's modules are for a later gfortran, and the other two come with no Fortran at all.
	case $library in
	mpich4 | openmpi4) check "$library: Fortran's three bindings" runs fortran mpif.h,mpi,mpi_f08 "${fortran[@]}" -DHAS_MODULES ;;
	mpich | openmpi5) check "$library: Fortran's mpif.h" runs fortran mpif.h "${fortran[@]}" ;;
	esac
}

# What does not depend on the library is tried on one of each family.
check_refusals() {
	local gpu="a rank has loaded a GPU's driver"

	check "$library: C++" runs c++ C++ "$sources/windows.cc" -lstdc++
	check "$library: --report" reports
	check "$library: no window, no thread and no provider" costs_nothing
	check "$library: declines shared windows" declines shared "it is from MPI_Win_allocate_shared" \
		1 2 "$wrapper" "$cases" shared,shared
	check "$library: declines if one rank has a GPU's driver" declines gpu "$gpu" 1 2 sh -c \
		"[ \$PMI_RANK\$PMIX_RANK = 0 ] || export LD_PRELOAD='$scratch/libcuda.so.1'; exec \"\$@\"" - \
		"$wrapper" "$cases" one-window,one-window
	FI_RATCHET_RAILS=local OMPI_MCA_osc=pt2pt,sm check "$library: declines hosts that it cannot join" declines unreachable \
		"Ratchet cannot join its hosts" 2 1 "$wrapper" "$cases" one-window,one-window
	OMPI_MCA_rmaps_base_oversubscribe=1 check "$library: declines spawned processes" declines other_job \
		"it has spawned or connected processes" 1 1 "$wrapper" "$cases" spawned
	check "$library: --require" ends_with "--require: Ratchet cannot serve a window" 1 2 "$wrapper" --require "$cases" shared
	check "$library: a lost peer reaches the error handler" reports_a_loss
}

check_library() {
	local library=$1 cases=$scratch/layer-$1 pitfalls=$pitfalls layout

	# This case expects what MPI_Reduce_local gives, which is wrong in Debian's MPICH.
	[[ $library == mpich4 ]] || pitfalls+=,operations
	compile_cases "$library"
	case $? in
	0) ;;
	77) lacks "$library" "$library" && return ;;
	*) fail "$library: compiling" && return ;;
	esac
	check "$library: the layer's table matches the headers" matches_headers
	prepare "$library: compiling the other programs" compile_others
	# shellcheck disable=SC2086
	for layout in "1 4" "2 2"; do
		check "$library, ${layout/ / x }: the chapter" serves "$library" $layout "$cases" $chapter
		check "$library, ${layout/ / x }: threads" serves "$library" $layout "$cases" threads,requests,races
		check "$library, ${layout/ / x }: the libraries' pitfalls" serves "$library" $layout "$scratch/pitfalls-$library" "$pitfalls"
		check "$library, ${layout/ / x }: fi_ratchet_check_mpi" is_judged $layout
	done
	check "$library: a fatal error has its cause, and ends every host" ends_with \
		"MPI_Fetch_and_op: the data at displacement 8 is not within" 2 1 "$wrapper" "$cases" fatal
	check "$library: MPI-IO" serves_files
	check_languages
	[[ $library != mpich && $library != openmpi4 ]] || check_refusals
}

check_group() {
	local library

	for library in ${1//+/ }; do
		check_library "$library"
	done
}

# The rank that has the layer waits 20 s for the other, so it is kept out of the tests' way.
names_a_missing_rank() {
	local library=mpich cases=$scratch/sleeper-mpich

	compile sleeper -pthread "$sources"/cases/*.c "$root/fabtests/mpi/job.c" && ends_with "Every rank of a job must be started through fi_ratchet_run" 2 1 \
		sh -c "[ \$PMI_RANK = 0 ] && shift; exec nice -n 19 \"\$@\"" - "$wrapper" "$cases" sleep
}

check_part() {
	if [[ $1 == missing-rank ]]; then
		check "only some ranks have the wrapper" names_a_missing_rank
	else
		check_group "$1"
	fi
}

leaves_an_unknown_library() {
	within 60 "${CC:-cc}" -shared -fPIC "$sources/unknown.c" -o "$scratch/libunknown.so" &&
		within 60 "${CC:-cc}" -DPROGRAM "$sources/unknown.c" "$scratch/libunknown.so" -o "$scratch/unknown" &&
		exits_with 0 "passed: unknown" "$wrapper" "$scratch/unknown" &&
		says_once '("Other MPI 1") is not one that Ratchet knows' &&
		exits_with 1 "--require does not allow that" "$wrapper" --require "$scratch/unknown"
}

leaves_a_static_program() {
	echo 'int main(void) { return 7; }' >"$scratch/static.c" &&
		within 60 "${CC:-cc}" -static "$scratch/static.c" -o "$scratch/static" &&
		exits_with 7 "is statically linked, so it runs without Ratchet" env "PATH=$scratch" "$wrapper" static &&
		exits_with 2 "is statically linked, so Ratchet cannot serve it" "$wrapper" --require "$scratch/static"
}

has_statuses() {
	exits_with 0 "Usage: " "$wrapper" --help && exits_with 2 "name a program" "$wrapper" --report &&
		exits_with 2 "--help lists the options" "$wrapper" --unheard-of true &&
		exits_with 127 "cannot run" "$wrapper" "$scratch/absent" && exits_with 126 "cannot run" "$wrapper" "$scratch" &&
		exits_with 9 "--report -h" "$wrapper" sh -c 'echo "$@"; exit 9' - --report -h
}

goes_first_once() {
	within 10 env LD_PRELOAD="libm.so.6 libdl.so.2" "$wrapper" "$wrapper" printenv LD_PRELOAD &&
		[[ $(<"$output") == "$(realpath "$build")/lib/libratchet-mpi.so:libm.so.6:libdl.so.2" ]]
}

works_from_spaces() {
	local prefix="$scratch/with a space"

	mkdir -p "$prefix"/{bin,lib} && cp "$wrapper" "$prefix/bin" && cp "$build"/lib/libratchet-{fi,mpi}.so "$prefix/lib" &&
		wrapper=$prefix/bin/fi_ratchet_run serves openmpi4 1 2 "$scratch/layer-openmpi4" one-window
}

# The route keeps dynamic windows from the layer, so the cases leave those out.
serves_on_mock_nics() {
	local list=races,requests,fences,groups,locks,crossed-locks,flushes,datatypes,elements

	job 1 4 "${on_mock_nics[@]}" FI_RATCHET_ROUTE=nic "$wrapper" "$cases" $list && has_passed $list && served_all &&
		holds "$(total atomics_nic) > 10000"
}

serves_python() {
	job "$1" "$2" "$wrapper" /usr/bin/python3 "$sources/windows.py" && has_passed mpi4py && served_all
}

check "fi_ratchet_run: options and exit statuses" has_statuses
check "fi_ratchet_run: the layer is first in LD_PRELOAD, and there once" goes_first_once
check "fi_ratchet_run: a static program" leaves_a_static_program
check "fi_ratchet_run: an unknown MPI library" leaves_an_unknown_library
prepare "an empty libcuda.so.1" within 60 "${CC:-cc}" -shared -x c /dev/null -o "$scratch/libcuda.so.1"
# A job has four ranks, which mostly spin, so more at once would be no faster.
side_by_side check_part mpich+mpich-abi+mpich4 openmpi4+openmpi5+intel missing-rank

library=openmpi4 cases=$scratch/layer-openmpi4
check "fi_ratchet_run: a path with spaces" works_from_spaces
check "the NIC route, on mock NICs" serves_on_mock_nics
check "1,000 windows on 8 ranks with 1,024 descriptors" has_many_windows 8
if /usr/bin/python3 -c 'import mpi4py' 2>/dev/null; then
	check "mpi4py, 1 x 2" serves_python 1 2
	check "mpi4py, 2 x 2" serves_python 2 2
else
	lacks mpi4py mpi4py
fi
