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
# If the machine has no CUDA toolkit.
cuda_prefix=$environments/cuda
