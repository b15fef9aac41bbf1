# The part of the faults suite that the sanitized builds run. fabtests/run sources this.
# shellcheck shell=bash disable=SC2154

check_programs local functional "liveness closing" env FI_RATCHET_RAILS=local
check_programs "two rails" functional "liveness closing" env FI_RATCHET_RAILS=tcp:lo,tcp:ratchet0
