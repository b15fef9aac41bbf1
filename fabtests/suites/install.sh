# Installing from the tarball and the packages, and using what was installed. fabtests/run
# sources this.
# shellcheck shell=bash disable=SC2154

unpacked=$scratch/source
prefix="$scratch/a prefix"
staged=$scratch/staged
searched=$(pkg-config --variable=libdir libfabric)/libfabric

# make_in FOLDER ARGUMENT...
make_in() {
	within 400 env -u MAKEFLAGS -u BUILD make --jobs "$(nproc)" --no-print-directory -C "$@"
}

# The copy is built once, quickly, and with a marker in each of the caller's variables.
builds=(NVCC= MPICC=mpicc.openmpi WERROR=-Werror "CC=gcc -DFROM_CC" "CFLAGS=-O0 -DFROM_CFLAGS" "LDFLAGS=-Wl,-z,now")

the_tarball_builds() {
	make_in "$root" dist BUILD="$scratch" && mkdir "$unpacked" &&
		tar -x -f "$scratch"/ratchet-*.tar.gz -C "$unpacked" --strip-components 1 && make_in "$unpacked" "${builds[@]}" &&
		! grep -qv 'FROM_CC.*FROM_CFLAGS' <(grep '^gcc ' "$output") &&
		readelf --dynamic "$unpacked/build/lib/libratchet-fi.so" | grep -q BIND_NOW
}

stages_where_libfabric_looks() {
	make_in "$unpacked" install DESTDIR="$staged" "${builds[@]}" && [[ -s $staged$searched/libratchet-fi.so ]] &&
		grep -aqF "(default: $searched)" <(fi_info -e) && ! grep -rqF "$staged" "$staged"
}

uninstalls_only_its_own() {
	touch "$staged/usr/local/bin/other"
	make_in "$unpacked" uninstall DESTDIR="$staged" && find "$staged" ! -type d >"$output" &&
		[[ $(<"$output") == "$staged/usr/local/bin/other" ]]
}

installs_privately() {
	make_in "$unpacked" install PREFIX="$prefix" "${builds[@]}" &&
		grep -qF "export FI_PROVIDER_PATH='$prefix/lib/libfabric'" "$output"
}

# Each would mean something to make, the shell, sed or pkg-config.
# shellcheck disable=SC1003,SC2016
odd_names=('it'\''s  "a" `false` $(error no) $HOME ${prefix} $$ &|;<>*?[a]~!%s#=,:é' 'a\b\\c\#d\n\' '$(open /usr ')

# holds_an_install FOLDER MAKE...: it has as many files as the private prefix, and uninstalling takes them all.
holds_an_install() {
	holds "$(find "$1" -type f -printf x | wc -c) == $(find "$prefix" -type f -printf x | wc -c)" &&
		"${@:2}" uninstall && holds "$(find "$1" -type f -printf x | wc -c) == 0"
}

# pkg_config_names DESTDIR PREFIX: it gives the prefix back, in variables and as a flag.
pkg_config_names() {
	local ask=(env "PKG_CONFIG_PATH=$scratch/pkgconfig" pkg-config ratchet)

	mkdir -p "$scratch/pkgconfig" && cp "$1$2/lib/pkgconfig/ratchet.pc" "$scratch/pkgconfig" &&
		cp "$scratch/pkgconfig/ratchet.pc" "$output" && [[ $("${ask[@]}" --variable prefix) == "$2" ]] &&
		[[ $("${ask[@]}" --variable providerdir) == "$2/lib/libfabric" ]] &&
		"${ask[@]}" --cflags | xargs printf '%s\n' | grep -qxF -- "-I$2/include"
}

# It is staged, so that a prefix that is misread still lands in the scratch folder.
takes_any_prefix() {
	local name stage=$scratch/odd

	for name in "${odd_names[@]}"; do
		set -- make_in "$unpacked" "DESTDIR=$stage" "PREFIX=/opt/$name" "${builds[@]}"
		"$@" install && [[ $(eval "$(sed -n 's/.*by itself: //p' "$output")" && printenv FI_PROVIDER_PATH) == "/opt/$name/lib/libfabric" ]] &&
			pkg_config_names "$stage" "/opt/$name" && holds_an_install "$stage/opt/$name" "$@" || return
	done
}

takes_any_folders() {
	local name=${odd_names[0]}$'\n'${odd_names[1]} variable folders=()

	for variable in BINDIR LIBDIR INCLUDEDIR DATADIR MANDIR PROVIDERDIR; do
		folders+=("$variable=/$variable$name")
	done
	DESTDIR=$scratch/$name make_in "$unpacked" install "${folders[@]}" "${builds[@]}" || return
	for variable in "${folders[@]}"; do
		[[ -d $scratch/$name${variable#*=} ]] || return
	done
	holds_an_install "$scratch/$name" make_in "$unpacked" "DESTDIR=$scratch/$name" "${folders[@]}"
}

packages() {
	make_in "$unpacked" deb "${builds[@]}" && dpkg --extract "$unpacked"/build/ratchet_*.deb "$scratch/deb" &&
		dpkg --field "$unpacked"/build/ratchet_*.deb Depends | grep -q 'libfabric1.*libhwloc'
}

packages_for_rpm() {
	make_in "$unpacked" rpm "${builds[@]}" && mkdir "$scratch/rpm" &&
		rpm2cpio "$unpacked"/build/ratchet-*.rpm | cpio --quiet --extract --make-directories --directory "$scratch/rpm" &&
		within 10 rpm --query --requires --package "$unpacked"/build/ratchet-*.rpm && grep -q libfabric.so.1 "$output" &&
		grep -q libhwloc "$output"
}

an_undefined_symbol_fails_the_link() {
	echo 'void nowhere(void); __attribute__((constructor)) static void call(void) { nowhere(); }' >"$unpacked/prov/base/stray.c"
	! make_in "$unpacked" build/lib/libratchet-fi.so "${builds[@]}" && grep -q "undefined reference to .nowhere" "$output"
}

prepare "the tarball builds, with the caller's CC, CFLAGS and LDFLAGS" the_tarball_builds
prepare "make install stages the provider where libfabric looks" stages_where_libfabric_looks
check "make uninstall removes what it installed, and no more" uninstalls_only_its_own
prepare "a private prefix gets the provider, and a notice" installs_privately
check "PREFIX is taken as text" takes_any_prefix
check "and so are DESTDIR and the other folders" takes_any_folders
prepare "make deb gives a package" packages
prepare "make rpm gives a package" packages_for_rpm
check "an undefined symbol fails the link" an_undefined_symbol_fails_the_link
rm -rf "$unpacked"
moved="$scratch/it has moved"
mv "$prefix" "$moved"

# runs_mpi BIN: the command finds the provider that it was installed with.
runs_mpi() {
	"$root/scripts/mpi-compile" openmpi4 "$1/../share/doc/ratchet/docs/examples/histogram.c" -o "$scratch/histogram" &&
		within 120 env "${@:2}" "RATCHET_INFO=$1/fi_ratchet_info" FI_RATCHET_STATS=1 OMPI_MCA_osc_rdma_priority=50 \
			"$root/scripts/mpi-launch" openmpi4 2 1 "$scratch/histogram" && holds "$(total atomics_cpu) > 0"
}

# runs_through_the_layer BIN: with no variable set.
runs_through_the_layer() {
	exits_with 0 " served, 0 declined" env -u FI_PROVIDER_PATH RATCHET_INFO=true "$root/scripts/mpi-launch" openmpi4 1 2 \
		"$1/fi_ratchet_run" --require --report "$scratch/histogram"
}

unaided=(env -u FI_PROVIDER_PATH)

# check_installed NAME BIN PROVIDER_FOLDER: only libfabric's own command is told where the provider is.
check_installed() {
	FI_PROVIDER_PATH=$3 check "$1: fi_info" exits_with 0 FI_EP_RDM fi_info -p ratchet
	check "$1: fi_ratchet_check" is_consistent "" "${unaided[@]}" "$2/fi_ratchet_check" -p ratchet "${quick[@]}" -t once,swap
	FI_RATCHET_RAILS=tcp:lo check "$1: fi_ratchet_qualify" exits_with 0 "Conclusion: passed" "${unaided[@]}" \
		"$root/fabtests/rails/two-nodes" 127.0.0.1 "$2/fi_ratchet_qualify" --quick --tests once --output "$scratch/report"
	check "$1: an MPI program" runs_mpi "$2" -u FI_PROVIDER_PATH
	check "$1: and through fi_ratchet_run" runs_through_the_layer "$2"
}

check_installed "from the tarball, moved" "$moved/bin" "$moved/lib/libfabric"
check_installed "from the .deb" "$scratch/deb/usr/bin" "$scratch/deb$searched"
check_installed "from the .rpm" "$scratch/rpm/usr/bin" "$scratch/rpm$searched"

# module_code TOOL FOLDER NAME: prints what loading that module would do in sh.
module_code() {
	case $1 in
	lmod)
		MODULEPATH=$2 HOME=$scratch LMOD_IGNORE_CACHE=1 timeout 60 lua5.3 "$module_tools"/lmod/usr/share/lmod/lmod/libexec/lmod sh load "$3"
		;;
	modules) MODULEPATH=$2 timeout 60 tclsh "$module_tools"/environment-modules/usr/lib/*-linux-*/modulecmd.tcl sh load "$3" ;;
	esac
}

# the_modulefile_works TOOL: in a copy, since Lmod takes no space in a modulefile's path.
the_modulefile_works() (
	cp -r "$moved" "$scratch/for-$1"
	unset FI_PROVIDER_PATH
	eval "$(module_code "$1" "$scratch/for-$1/share/modulefiles" ratchet 2>"$output")" &&
		[[ $(command -v fi_ratchet_run) == "$scratch/for-$1/bin/fi_ratchet_run" ]] && exits_with 0 FI_EP_RDM fi_info -p ratchet &&
		within 60 cc -fsyntax-only -include rdma/fi_ext_ratchet.h -x c /dev/null
)

# prints_settings_for FORMAT [TOOL]: a folder's odd name comes through as it is.
prints_settings_for() (
	local folder=$scratch/formats/${odd_names[0]//:/}${odd_names[1]}

	mkdir -p "$folder" "$scratch/settings/$1" || return
	FI_PROVIDER_PATH=$folder "$moved/bin/fi_ratchet_info" --mpi intel --format "$1" >"$scratch/settings/$1/mpi${3:-}" || return
	if [[ $1 == csh ]]; then
		within 10 tcsh -f -c "source $scratch/settings/csh/mpi && printenv FI_PROVIDER_PATH"
	else
		eval "$(module_code "$2" "$scratch/settings/$1" mpi 2>"$output")" && printenv FI_PROVIDER_PATH >"$output"
	fi && [[ $(<"$output") == "$moved/lib/libfabric:$folder" ]]
)

check "the modulefile works in Lmod" the_modulefile_works lmod
check "and in Environment Modules" the_modulefile_works modules
check "fi_ratchet_info --mpi prints for csh" prints_settings_for csh
check "and for Environment Modules" prints_settings_for tcl modules
check "and for Lmod" prints_settings_for lua lmod .lua
check "it says that Debian's MPICH cannot use libfabric" exits_with 0 "the MPICH in PATH is built for ch4:ucx" "$moved/bin/fi_ratchet_info" --mpi mpich

# recognises LIBRARY_PREFIX TEXT: and has nothing to say against it.
recognises() {
	PATH=$1/bin:$PATH exits_with 0 "$2" "$moved/bin/fi_ratchet_info" --mpi auto && ! grep -q '^fi_ratchet_info:' "$output"
}

check "--mpi auto finds MPICH" recognises "$mpich_prefix" MPIR_CVAR_CH4_NETMOD=ofi
check "and Open MPI" recognises "$openmpi5_prefix" OMPI_MCA_pml=ob1

# names_the_loader_s_reason COMMAND...
names_the_loader_s_reason() {
	within 60 "${unaided[@]}" "$@"
	grep -q "cannot load the provider: .*undefined symbol: newer_than_this_libc" "$output"
}

cp -r "$moved" "$scratch/broken"
cc -shared -fPIC -x c - -o "$scratch/broken/lib/libfabric/libratchet-fi.so" <<<'int newer_than_this_libc(void); int f(void) { return newer_than_this_libc(); }'
for command in info "info --mpi intel" "check -p ratchet" "bench -p ratchet -t write"; do
	# shellcheck disable=SC2086
	check "fi_ratchet_$command says why the provider does not load" names_the_loader_s_reason "$scratch"/broken/bin/fi_ratchet_$command
done
mv "$moved" "$prefix"

# the_header_compiles COMPILER...
the_header_compiles() {
	local flags

	eval "flags=($(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs ratchet))"
	printf '#include <rdma/fi_ext_ratchet.h>\nint main(void) { return !fi_version(); }\n' >"$scratch/user"
	within 60 "$@" -Wall -Wextra -Werror "$scratch/user" "${flags[@]}" -o "$scratch/user.out" && "$scratch/user.out"
}

check "pkg-config is enough for a C program" the_header_compiles gcc -x c
check "and for C++" the_header_compiles g++ -x c++

# documents PAGE PATTERN COMMAND...: the page has each word of that pattern that the command prints.
documents() {
	local word words

	words=$("${@:3}" 2>&1 </dev/null | grep -aoE -- "$2" | tr -d ', ' | sort -u)
	echo "nothing matches $2" >"$output"
	[[ -n $words ]] || return
	for word in $words; do
		echo "$1 lacks $word" >"$output"
		grep -qwF -- "$word" <(sed 's/\\f.//g; s/\\-/-/g' "$prefix"/share/man/man?/"$1") || return
	done
}

check "the man pages are well formed" within 10 mandoc -T lint -W warning "$prefix"/share/man/*/*
version=$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --modversion ratchet)
for program in "$prefix"/bin/*; do
	check "${program##*/} --version" exits_with 0 "${program##*/} (Ratchet) $version" "$program" --version
	check "${program##*/}(1) has every option" documents "${program##*/}.1" '(^ +|, )--[a-z][a-z-]+' "$program" --help
done
check "fi_ratchet(7) has every setting" documents fi_ratchet.7 'FI_RATCHET_[A-Z_]+' fi_info -e
