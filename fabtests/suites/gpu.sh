# The GPU path with no GPU: its kernels, its commands on the stand-in, and builds and machines that
# lack CUDA. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

if [[ ! -e $stand_in/libcuda.so.1 ]]; then
	lacks "the GPU path" "The CUDA toolkit"
	return
fi
info=$build/bin/fi_ratchet_info
on_stand_in=(env "LD_LIBRARY_PATH=$stand_in")

# assembles PTX TARGET: with no spill or warning. An empty target is the one that the PTX names.
assembles() {
	local target=${2:-$(sed -n 's/^\.target //p' "$1")}

	PATH=$PATH:/usr/local/cuda/bin within 240 ptxas --warning-as-error --gpu-name "$target" "$1" -o "$scratch/cubin" &&
		[[ -s $scratch/cubin ]]
}

check "the kernel passes ptxas for the oldest target" assembles "$build/obj/atomics/gpu/kernel-oldest.ptx"
check "and for sm_90" assembles "$build/obj/atomics/gpu/kernel-wide.ptx" sm_90
check "so does the checker's" assembles "$build/obj/util/gpu/racer-oldest.ptx"

# The GPU did all the work.
is_consistent_on_gpu() {
	is_consistent "" "$@" FI_RATCHET_STATS=1 "$checker" -p ratchet -D cuda --duration 0.1 --seed 1 --timeout 20 \
		-t pairs,counters,visibility,backlog,sizes,regions,everything,mixed,vector,own,rails,race-domains,bad-modes,kernel &&
		holds "$(total atomics_gpu) > 0 && $(total atomics_cpu) == 0 && $(total atomics_nic) == 0"
}

check "consistent on the stand-in, local" is_consistent_on_gpu "${on_stand_in[@]}" FI_RATCHET_RAILS=local
check "consistent on the stand-in, in a NIC's domain" is_consistent_on_gpu "${on_mock_nics[@]}" \
	"LD_LIBRARY_PATH=$stand_in" FI_RATCHET_ROUTE=nic
if use_libfabric 2.6; then
	check "consistent on the stand-in, libfabric 2.6, tcp" is_consistent_on_gpu \
		env "LD_LIBRARY_PATH=$stand_in:$mpich_prefix/lib" FI_RATCHET_RAILS=tcp
else
	lacks "the stand-in on libfabric 2.6" "conda-forge's libfabric"
fi
check "the racing kernel catches additions that are not atomic" finds kernel lost-update once \
	"${on_stand_in[@]}" MOCK_CUDA_TORN=1 "$checker" -p ratchet -D cuda --duration 1 --seed 1 --timeout 20
check "bench measures the GPU beside a copy-back" prints_json \
	'.memory == "cuda" and all(.cases[]; .ratio > 0 and .against == "copy-back")' \
	"${on_stand_in[@]}" "$build/bin/fi_ratchet_bench" -p ratchet -p copy-back -D cuda -t fetch-add,sum-64,sum-1m -r 1 -T 5 --json
check "fi_ratchet_info shows each GPU as an actor" prints_json \
	'[.actors[1:][].datatypes | [.uint64.actor, .uint64.ops.sum, .float.ops.sum, has("int128"), has("long double")]] ==
	 [["cuda-0", "native", "emulated", true, false], ["cuda-1", "native", "emulated", false, false]]' \
	"${on_stand_in[@]}" MOCK_CUDA_DEVICES=90,80 "$info" --json

# offers_no_hmem REASON COMMAND...: the log gives the reason, and host memory works.
offers_no_hmem() {
	exits_with 1 "FI_HMEM is not offered: $1" "${@:2}" FI_LOG_LEVEL=info "$info" -D cuda &&
		is_consistent "" "${@:2}" "$checker" -p ratchet "${quick[@]}" -t once
}

builds_without_cuda() {
	exits_with 0 "FI_HMEM is left out" env -u MAKEFLAGS make --silent --jobs "$(nproc)" -C "$root" \
		BUILD="$scratch/plain" NVCC= MPICC=none WERROR=-Werror CFLAGS=-O0 PROVIDER_FLAGS= &&
		offers_no_hmem "" "${on_stand_in[@]}" "FI_PROVIDER_PATH=$scratch/plain/lib"
}

check "a driver that does not start" offers_no_hmem "" "${on_stand_in[@]}" MOCK_CUDA_FAIL=cuInit
: >"$scratch/libcuda.so.1"
check "a driver that does not load" offers_no_hmem "" env "LD_LIBRARY_PATH=$scratch"
check "a build without the toolkit" builds_without_cuda

# The folder is moved, and must bring every library but the C library's and the driver.
packs() {
	local moved="$scratch/moved pack"

	within 120 env -u MAKEFLAGS "$root/scripts/pack-gpu" "$scratch/pack" && mv "$scratch/pack" "$moved" &&
		holds "$(du -sm "$moved" | cut -f 1) < 60" &&
		within 10 env "LD_LIBRARY_PATH=$moved/lib" ldd "$moved"/{bin,provider}/* &&
		! grep -qvE "=> $moved/lib/|lib(c|m|dl|rt|pthread)\.so" <(grep ' => ' "$output") &&
		exits_with 0 "1 passed, 0 failed" env -u FI_PROVIDER_PATH "LD_LIBRARY_PATH=$stand_in" "$moved/run" check
}

check "the pack is small, whole and relocatable" packs
