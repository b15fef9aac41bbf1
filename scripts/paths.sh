# Where things are. The scripts source this.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${BUILD:-build}
[[ $build == /* ]] || build=$root/$build

# conda-forge's MPI libraries, each with libfabric 2.6.
environments=${RATCHET_ENVIRONMENTS:-${XDG_CACHE_HOME:-$HOME/.cache}/ratchet}
mpich_prefix=$environments/mpich
openmpi5_prefix=$environments/openmpi5
# The rest is for CI. Intel's library comes without a compiler or headers.
intel_prefix=$environments/intel
# Debian's libraries for aarch64, unpacked.
aarch64_root=$environments/aarch64
# The C library of RHEL 8.
old_glibc_prefix=$environments/sysroot
module_tools=$environments/modules
# If the machine has no CUDA toolkit.
cuda_prefix=$environments/cuda

# replace_in_manual NAME FILE: puts the file between the marks of that name in docs/performance.md.
replace_in_manual() {
	sed -i -e "\\|^<!-- $1 -->\$|,\\|^<!-- end -->\$|{//!d}" -e "\\|^<!-- $1 -->\$|r $2" "$root/docs/performance.md"
}
