# The build for aarch64, and its unit tests under qemu-user. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

if [[ ! -e $aarch64_root/.complete ]]; then
	lacks aarch64 "The cross compiler"
	return
fi
cross=$build/aarch64
units=()
for source in "$root"/fabtests/unit/*.c; do
	units+=("$cross/fabtests/unit/$(basename "$source" .c)")
done

# has_instruction PATTERN
has_instruction() {
	within 60 aarch64-linux-gnu-objdump --disassemble "$cross"/obj/atomics/kernels-*.o && grep -qE "\s$1" "$output"
}

uses_neon_and_never_fuses() {
	has_instruction 'fadd\s+v[0-9]+\.2d' && has_instruction 'add\s+v[0-9]+\.4s' &&
		! grep -qE '\sf(n?m(add|sub|la|ls)|cmla)' "$output"
}

prepare "aarch64: builds with no warning" within 400 env -u MAKEFLAGS "PKG_CONFIG_SYSROOT_DIR=$aarch64_root" \
	"PKG_CONFIG_LIBDIR=$aarch64_root/usr/lib/aarch64-linux-gnu/pkgconfig" make --silent --jobs "$(nproc)" -C "$root" \
	BUILD="$cross" CC="aarch64-linux-gnu-gcc --sysroot=$aarch64_root" NVCC= MPICC= WERROR=-Werror all "${units[@]}"
check "aarch64: the kernels use NEON, and none fuses a product with a sum" uses_neon_and_never_fuses
for program in "${units[@]}"; do
	check_cmocka "aarch64: unit/${program##*/}" qemu-aarch64 -L "$aarch64_root" "$program"
done
