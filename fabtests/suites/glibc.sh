# The build for glibc 2.28, as RHEL 8 has it, and its commands on that library. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

sysroot=$old_glibc_prefix/x86_64-conda-linux-gnu/sysroot
old=$scratch/old-glibc
if [[ ! -d $sysroot ]]; then
	lacks "glibc 2.28" "conda-forge's sysroot"
	return
fi

# The headers of libfabric and hwloc are this machine's. Their libraries are conda-forge's, which suit that glibc.
builds_for_it() {
	local libraries=$sysroot/lib64:$mpich_prefix/lib

	mkdir -p "$old/include" && ln -s /usr/include/{rdma,hwloc.h} "$old/include" && cp -r /usr/include/{,*-linux-gnu/}hwloc "$old/include" &&
		ln -s "$mpich_prefix"/lib/libfabric.so.1 "$old/libfabric.so" && ln -s "$mpich_prefix"/lib/libhwloc.so.15 "$old/libhwloc.so" &&
		within 400 env -u MAKEFLAGS make --silent --jobs "$(nproc)" -C "$root" BUILD="$old" NVCC= MPICC= WERROR=-Werror CFLAGS=-O0 \
			CC="gcc --sysroot=$sysroot -B$sysroot/usr/lib64 -isystem $old/include" \
			LDFLAGS="-L$sysroot/usr/lib64 -L$old -Wl,--disable-new-dtags,-rpath,$libraries,-rpath-link,$libraries,--dynamic-linker,$sysroot/lib64/ld-linux-x86-64.so.2"
}

needs_nothing_newer() {
	within 10 objdump --private-headers "$old"/lib/*.so "$old"/bin/* && grep -q 'GLIBC_2\.2\.5' "$output" &&
		! grep -qE 'GLIBC_2\.(29|[3-9][0-9])' "$output"
}

runs_on_it() {
	exits_with 0 "calling init: $sysroot/lib64/libc.so.6" env LD_DEBUG=libs \
		"$old/bin/fi_ratchet_run" "$old/bin/fi_ratchet_info" --version &&
		is_consistent "" env -u FI_PROVIDER_PATH FI_RATCHET_RAILS="$1" "$old/bin/fi_ratchet_check" -p ratchet "${quick[@]}" -t once,swap
}

prepare "glibc 2.28: builds with no warning" builds_for_it
check "glibc 2.28: no symbol is newer" needs_nothing_newer
check "glibc 2.28: consistent on the local rail" runs_on_it local
check "glibc 2.28: and on tcp" runs_on_it tcp
