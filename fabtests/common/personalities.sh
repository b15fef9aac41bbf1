# The mock NIC as a real provider. Suites source this.
# shellcheck shell=bash disable=SC2034,SC2154

declare -A nics_of=([cxi]="cxi0 cxi1" [efa]="efa_0-rdm efa_1-rdm" [opx]="hfi1_0 hfi1_1" [psm3]="irdma0 irdma1")

# play PROVIDER: sets $as_provider, a prefix that leaves the rails to Ratchet, and $its_rails.
play() {
	as_provider=("${with_libfabric[@]}" "FI_PROVIDER_PATH=$build/lib:$build/fabtests/mock/nic" "MOCKNIC_PERSONALITY=$1")
	its_rails=$1:${nics_of[$1]/ /,$1:}
}
