# What docs/contributing.md promises a developer. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

copy="$scratch/a \"copy\" \\ of it's \$tree"

# A copy of the source, and of the objects that the layer rule reads.
copy_tree() {
	rm -rf "$copy" && mkdir "$copy" &&
		cp -r "$root"/{Makefile,atomics,docs,fabtests,prov,scripts,util} "$copy" &&
		cp -r "$build/obj/checked" "$copy/objects"
}

# plant FILE TEXT: a new source file in the copy, and its object.
plant() {
	echo "$2" >"$copy/$1" && within 60 cc -c "$copy/$1" -o "$copy/objects/${1%.c}.o"
}

# layers_say STATUS TEXT: of the copy. A failure is for that one breach alone.
layers_say() {
	within 60 env -C "$copy" scripts/check-layers objects
	holds "$? == $1 && $(wc -l <"$output") == $1" && [[ $(<"$output") == *"$2"* ]]
}

# calls CALLER CALLEE STATUS TEXT: each of the two is a folder.
calls() {
	copy_tree && plant "$2/callee.c" 'void callee(void) {}' &&
		plant "$1/caller.c" 'void callee(void); void caller(void) { callee(); }' && layers_say "${@:3}"
}

# includes FOLDER HEADER STATUS TEXT
includes() {
	copy_tree && echo "#include \"$2\"" >"$copy/$1/planted.h" && layers_say "${@:3}"
}

# circles COUNT STATUS TEXT
circles() {
	local i next

	copy_tree || return
	for ((i = 0; i < $1; i++)); do
		next=step_$(((i + 1) % $1))
		plant "prov/wire/step_$i.c" "void $next(void); void step_$i(void) { $next(); }" || return
	done
	layers_say "${@:2}"
}

# fills_a_folder COUNT STATUS TEXT
fills_a_folder() {
	local i

	copy_tree || return
	for ((i = $(find "$copy/prov/wire" -name '*.c' | wc -l); i < $1; i++)); do
		touch "$copy/prov/wire/filler_$i.c"
	done
	layers_say "${@:2}"
}

prepare "layers: the tree passes" within 400 env -u MAKEFLAGS make --silent --jobs "$(nproc)" -C "$root" \
	BUILD="${BUILD:-build}" layers
check "layers: a downward call passes" calls prov/coll prov/wire 0 ""
check "layers: an upward call fails" calls prov/wire prov/coll 1 \
	"prov/wire/caller.c uses callee from prov/coll/callee.c, which is above it"
check "layers: a downward include passes" includes prov/proto prov/base/log.h 0 ""
check "layers: an upward include fails" includes prov/base prov/state/peer.h 1 \
	"prov/base/planted.h includes prov/state/peer.h, which is above it"
check "layers: util/ may include prov/common/" includes util/common prov/common/harmony.h 0 ""
check "layers: util/ may not include the provider's insides" includes util/common prov/base/log.h 1 \
	"util/common/planted.h includes prov/base/log.h, but"
check "layers: a circle of four files passes" circles 4 0 ""
check "layers: a circle of five files fails" circles 5 1 "5 files call each other in a circle"
check "layers: 16 files in a folder pass" fills_a_folder 16 0 ""
check "layers: a 17th file in a folder fails" fills_a_folder 17 1 "prov/wire has 17 .c files"

has_no_assertions() {
	exits_with 0 fi_prov_ini nm --dynamic "$1" && ! grep -q __assert_fail "$output"
}

# An assertion holds its file's name, which tells the provider's from the simulator's own.
has_the_providers_assertions() {
	exits_with 0 __assert_fail nm --dynamic "$1" && exits_with 0 prov/state/peer.c readelf --string-dump .rodata "$1"
}

if [[ -n ${RATCHET_SANITIZED:-}${ASSERTIONS:-} ]]; then
	skip "assertions: the release library has none" "this is not a release build"
else
	check "assertions: the release library has none" has_no_assertions "$build/lib/libratchet-fi.so"
fi
check "assertions: the simulator has them" has_the_providers_assertions "$build/fabtests/sim/sim"

# logs COUNT RAIL [SETTING]...: a run of fetch-adds prints that many of the kinds of line below.
logs() {
	local line found=0
	local lines=("link [0-9]+ on $2.* is up" "sent a frame on $2" "received a frame on $2" "record [0-9]+: atomic "
		"record [0-9]+: result " "atomic of 8 bytes, .*: posted" "atomic of 8 bytes, .*: complete")

	within 60 "${with_libfabric[@]}" "${@:3}" "$build/bin/fi_ratchet_bench" -p "ratchet@$2" -t fetch-add -r 1 -T 1 || return
	for line in "${lines[@]}"; do
		grep -qE "$line" "$output" && found=$((found + 1))
	done
	holds "$found == $1"
}

for libfabric in system 2.6; do
	if ! use_libfabric $libfabric; then
		lacks "debug log, libfabric $libfabric" "conda-forge's libfabric"
		continue
	fi
	for rail in local tcp; do
		check "debug log, libfabric $libfabric, $rail: shows a link, a frame and an operation" logs 7 $rail FI_LOG_LEVEL=debug
		check "debug log, libfabric $libfabric, $rail: is off by default" logs 0 $rail
	done
done

# selects COUNT PATTERN SUITE: that many tests run, and pass.
selects() {
	within 120 "$root/fabtests/run" -k "${@:2}" && grep -qx "$1 passed, 0 failed, 0 skipped" "$output"
}

selects_a_program() {
	selects "$(grep -c cmocka_unit_test "$root/fabtests/unit/containers.c")" unit/containers unit
}

check "-k selects a cmocka test, on each rail and libfabric" selects '[24]' vectors_need_not_line_up functional
check "-k selects a cmocka program" selects_a_program
check "-k selects a check, with wildcards" selects 1 'a se?d*same run' sim
check "-k runs what the check needs" selects 1 "collectives give pi" examples
check "-k fails if nothing matches" exits_with 2 'no test that matches "[a-z]" ran' \
	"$root/fabtests/run" -k '[a-z]' unit sim examples
check "-k needs a pattern" exits_with 2 usage "$root/fabtests/run" -k

# make_database [ARGUMENT]...: in the copy.
make_database() {
	copy_tree && within 60 env -u MAKEFLAGS -u BUILD make -C "$copy" compile_commands.json "$@"
}

# shellcheck disable=SC2016
lists_every_source_as_text() {
	local sources

	make_database "CPPFLAGS=-DTEXT='\"a \\\\ b\"'" || return
	sources=$(find "$copy"/{atomics,docs,fabtests,prov,util} -name '*.c' | wc -l)
	COPY=$(realpath "$copy") prints_json "length == $sources and "'all(.[]; .directory == $ENV.COPY and
		.arguments[-1] == .file and any(.arguments[]; . == "-DTEXT=\"a \\\\ b\""))' cat "$copy/compile_commands.json"
}

its_commands_compile() {
	local source command

	make_database || return
	for source in prov/engine/engine.c util/check_mpi/main.c fabtests/fuzz/frame.c; do
		mapfile -t command < <(jq -r ".[] | select(.file == \"$source\").arguments[]" "$copy/compile_commands.json")
		within 60 env -C "$copy" "${command[@]}" -fsyntax-only || return
	done
}

check "the compilation database lists every source, and keeps paths and flags as text" lists_every_source_as_text
check "the compilation database's commands compile" its_commands_compile
