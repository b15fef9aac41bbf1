# fi_ratchet_check: on seeded faults, on stock providers, and on Ratchet. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

faulty=(env "FI_PROVIDER_PATH=$build/lib:$build/fabtests/mock" FI_RATCHET_RAILS=local)

# Each line: the fault, the test that must find it, its diagnosis, and tests that must not.
while read -r mode test diagnosis controls; do
	# Origins that wait for a lock make few calls on a busy machine, perhaps no racing fetch.
	timing=()
	[[ $mode != lock-per-rail && $mode != mixed-actors ]] || timing=(--duration 1)
	[[ $mode != unlocked-* ]] || timing=(--duration 0.4)
	[[ $test != order-* && $test != fence && $test != neighbours ]] || timing=(--duration 0.6)
	# As if a stall had taken all of its time.
	[[ $test != visibility ]] || timing=(--duration 0.001)
	[[ $mode != orphaned-lock ]] || timing=(--timeout 0.2 --origins 1)
	check "the $mode fault is $diagnosis in $test" finds "$test" "$diagnosis" "$controls" \
		"${faulty[@]}" "FAULTY_MODE=$mode" "$checker" -p faulty "${quick[@]}" --timeout 1 "${timing[@]}"
done <<'TABLE'
non-atomic fetch-add lost-update once
non-atomic swap lost-update
lock-per-rail rails lost-update fetch-add,vector
lock-per-rail domains lost-update
mixed-actors vector lost-update fetch-add,sum
dropped once dropped
replayed once replayed
torn swap torn pairs
reorder-rar order-rar reordered-rar order-raw,order-war,order-waw
reorder-raw order-raw reordered-raw order-rar,order-war,order-waw
reorder-war order-war reordered-war order-rar,order-raw,order-waw
reorder-waw order-waw reordered-waw order-rar,order-raw,order-war
reorder-waw fetch-add reordered
ignore-fence fence fence-ignored order-waw
early-completion visibility early-completion
early-fetch once unwritten-result
fetch-new pairs fetched-new
fetch-new fetch-add fetched-new
fetch-new swap fetched-new
wide-write pairs wide-write once
stale-neighbour neighbours wide-write pairs
double-completion once extra-completion
lost-completion once hang
wrong-counter counters wrong-count once
false-success bad-key false-success
false-success bad-range false-success
false-success bad-rights false-success
no-progress progress no-progress
no-progress busy no-progress
operands-as-packed layouts wrong-value
results-as-packed layouts wrong-result
wide-pattern layouts stray-write
unlocked-strides strided lost-update|lost-sum vector
unlocked-handle mapped lost-update|lost-sum
never-mapped mapped wrong-path
orphaned-lock killed hang
crash once crash
stuck once hang
TABLE

check "legal: reordering where no order was granted" is_consistent order-rar,order-raw,order-war,order-waw \
	"${faulty[@]}" FAULTY_MODE=legal-unordered "$checker" -p faulty "${quick[@]}" -t order-rar,order-raw,order-war,order-waw,fence,mixed,vector
check "legal: vectors applied an element at a time, backwards" is_consistent "" \
	"${faulty[@]}" FAULTY_MODE=legal-split-vectors "$checker" -p faulty "${quick[@]}" -t pairs,vector,domains
check "legal: one lock for all rails" is_consistent "" \
	"${faulty[@]}" FAULTY_MODE=legal-one-lock "$checker" -p faulty "${quick[@]}" -t rails,domains,own

atomicity=pairs,once,visibility,order-rar,order-raw,order-war,order-waw,fetch-add,swap,compare-swap,sum,mixed,vector,neighbours,duel
atomicity+=,lists,injects,inject-flag,flags,race

for libfabric in system 2.6; do
	if ! use_libfabric $libfabric; then
		lacks "consistency, libfabric $libfabric" "conda-forge's libfabric"
		continue
	fi
	# libfabric 1.17 takes long to start, which each test pays anew.
	chosen=(--duration 0.05 --seed 1)
	[[ $libfabric == 2.6 ]] || chosen=("${core[@]}")
	for rail in local tcp; do
		check "Ratchet is consistent on libfabric $libfabric, $rail" is_consistent "" \
			"${with_libfabric[@]}" FI_RATCHET_RAILS=$rail "$checker" -p ratchet "${chosen[@]}" --threads 2
	done
	# rxm never completes an atomic that has FI_INJECT, so later tests do without that flag.
	check "one true alarm on tcp;ofi_rxm, libfabric $libfabric" prints_json \
		'[.tests[] | select(.verdict | IN("violation", "crash", "hang")) | .test] == ["inject-flag"]' \
		"${with_libfabric[@]}" "$checker" -p 'tcp;ofi_rxm' --duration 0.05 --seed 1 --timeout 2 --tests $atomicity --json -
done
check "Ratchet is consistent under automatic progress, and with the host's own atomics" is_consistent "" \
	"$checker" -p ratchet "${quick[@]}" --progress auto -t visibility,vector,own,rails,domains,host
check "every path races on one mapped region, and killed origins block nobody" prints_json \
	'.conclusion == "consistent" and (.tests[1].explanation | test("origins killed")) and
	.tests[0].explanation == "origins: 2 handle, 1 direct, 1 framed, 1 network, 2 changing"' \
	env FI_RATCHET_RAILS=local,tcp "$checker" -p ratchet "${quick[@]}" -t mapped,killed --json -
check "a provider without the extensions skips their tests" exits_with 77 "needs Ratchet's extensions" \
	"$checker" -p 'tcp;ofi_rxm' -t mapped

if fi_info --version | grep -q '^libfabric: 1\.17'; then
	# The fault needs two ranks to run at one instant, which a busy machine allows in only some rounds.
	check "shm 1.17 has wrong sums" finds sum 'violation' fetch-add "$checker" -p shm "${quick[@]}" --soak 40s --fail-fast
	check "net 1.17 offers no pair, which is no pass" exits_with 77 "nothing ran" "$checker" -p net -t pairs,counters,swap
	check "rxd 1.17 crashes on a lone fetch" finds fetch-add crash "" "$checker" -p 'udp;ofi_rxd' "${quick[@]}"
else
	skip "the faults of libfabric 1.17" "the system has another version"
fi
if use_libfabric 2.6; then
	check "shm 2.6 reports success for a wrong key" finds bad-key false-success fetch-add \
		"${with_libfabric[@]}" "$checker" -p shm "${quick[@]}"
fi
