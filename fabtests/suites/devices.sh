# The provider's side of NICs and GPUs, on their mocks. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

check_programs "mock NICs" nic "actor domains faults flood handover mapped self_test zcopy" "${on_mock_nics[@]}"
check_programs "mock NICs" functional "messages rma scalable" "${on_mock_nics[@]}"
check_programs "the NIC route" functional single_use "${on_mock_nics[@]}" FI_RATCHET_ROUTE=nic

# shellcheck source=fabtests/common/personalities.sh
. "$root/fabtests/common/personalities.sh"
use_libfabric system
for provider in cxi efa opx psm3; do
	play $provider
	check_programs "as $provider" nic habits "${as_provider[@]}" "FI_RATCHET_RAILS=${its_rails%,*}"
done
play efa
check_programs "as efa" nic zcopy "${as_provider[@]}" "FI_RATCHET_RAILS=$its_rails"
play cxi
check_programs "as cxi" nic "faults zcopy" "${as_provider[@]}" "FI_RATCHET_RAILS=$its_rails"

if [[ -e $stand_in/libcuda.so.1 ]]; then
	check_programs "stand-in" gpu "actor host memory mpich" env "LD_LIBRARY_PATH=$stand_in" FI_RATCHET_RAILS=local
	check_programs "stand-in, the NIC route" gpu host "${on_mock_nics[@]}" "LD_LIBRARY_PATH=$stand_in" FI_RATCHET_ROUTE=nic
	check_programs "stand-in, local" gpu "buffers faults strided target" env "LD_LIBRARY_PATH=$stand_in" FI_RATCHET_RAILS=local
	# Its kernels take minutes under a sanitizer.
	if [[ -z ${RATCHET_SANITIZED:-} ]]; then
		check_programs "stand-in, tcp" gpu "buffers faults strided target" env "LD_LIBRARY_PATH=$stand_in" FI_RATCHET_RAILS=tcp
		check_programs "stand-in, mock NICs" gpu "buffers faults" "${on_mock_nics[@]}" "LD_LIBRARY_PATH=$stand_in"
	fi
else
	lacks "the GPU tests" "The CUDA toolkit"
fi
