# Mapped regions by the thousand, and killed origins by the thousand. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

check_programs local rails mapped_crowd env FI_PROVIDER=ratchet
