"""Spack's recipe for Ratchet. docs/install.md says how to use it."""

from spack.package import *
from spack.util.environment import EnvironmentModifications


class Ratchet(MakefilePackage):
    """A libfabric provider for remote atomics, a layer that gives it the one-sided calls of
    any MPI program, and a checker for any provider's atomics."""

    # It is built from an unpacked tarball or a clone, with `spack dev-build`.
    manual_download = True
    url = "file:///ratchet-0.2.tar.gz"

    license("BSD-2-Clause")
    version("0.2")

    variant("cuda", default=False, description="Serve memory on NVIDIA GPUs")
    variant("mpi", default=False, description="Build fi_ratchet_check_mpi for one MPI library")

    requires("platform=linux")
    depends_on("c", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("libfabric@1.17:")
    depends_on("hwloc@2.1:")
    depends_on("cuda@12.3:", when="+cuda", type="build")
    depends_on("mpi", when="+mpi")

    @property
    def build_targets(self) -> "list[str]":
        spec = self.spec
        nvcc = spec["cuda"].prefix.bin.nvcc if spec.satisfies("+cuda") else ""
        mpicc = spec["mpi"].mpicc if spec.satisfies("+mpi") else ""
        return [f"NVCC={nvcc}", f"MPICC={mpicc}", f"PREFIX={self.prefix}"]

    @property
    def install_targets(self) -> "list[str]":
        return ["install", *self.build_targets]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.prepend_path("FI_PROVIDER_PATH", join_path(self.prefix.lib, "libfabric"))
