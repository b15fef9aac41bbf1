# Where things are. The scripts source this.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${BUILD:-build}
[[ $build == /* ]] || build=$root/$build

# conda-forge's MPI libraries, each with libfabric 2.6.
environments=${RATCHET_ENVIRONMENTS:-${XDG_CACHE_HOME:-$HOME/.cache}/ratchet}
mpich_prefix=$environments/mpich
openmpi5_prefix=$environments/openmpi5
# For CI, if the machine has no CUDA toolkit.
cuda_prefix=$environments/cuda
