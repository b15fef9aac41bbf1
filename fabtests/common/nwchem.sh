# Running NWChem as an ordinary user. The suites that do source this.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=fabtests/common/layer.sh
. "$root/fabtests/common/layer.sh"

# Root becomes nobody, who needs a copy of all that the job reads. Anyone else is ordinary already.
home=$scratch/ordinary
as_ordinary_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
"${as_ordinary_user[@]}" true 2>/dev/null || as_ordinary_user=(setpriv --bounding-set -all --inh-caps -all)

make_home() {
	mkdir -p "$home"/build/{bin,lib} && cp -r "$root/scripts" "$root"/fabtests/data/*.nw "$home" &&
		cp "$build"/bin/fi_ratchet_{info,run} "$home/build/bin" && cp "$build"/lib/libratchet-{fi,mpi}.so "$home/build/lib" &&
		sed '/^task scf/q' "$home/water.nw" >"$home/scf.nw" && chmod a+x "$scratch" && chmod -R a+rX "$home" "$ucx_mends"
}

# run_nwchem [SETTING]... COMMAND...: runs it on $input as that user, under the usual limits and in an
# empty folder, and leaves its energies in $energies.
run_nwchem() {
	local folder

	folder=$(mktemp -d -p "$home") && chmod a+rwx "$folder" &&
		within 300 prlimit --nofile=1024 --memlock=65536 "${as_ordinary_user[@]}" env --chdir "$folder" \
			-u RATCHET_ISOLATED -u FI_PROVIDER_PATH -u BUILD "HOME=$folder" "TMPDIR=$folder" FI_RATCHET_STATS=1 "$@" \
			"$home/${input:-water}.nw" || return
	energies=$(awk '/Total (SCF|DFT|CCSD\(T\)) energy/ && !seen[$2]++ { printf "%s ", $NF }' "$output")
}
