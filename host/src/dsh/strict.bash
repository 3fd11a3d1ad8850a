# shellcheck shell=bash
# Stands before a check, so that a stage whose failure the end of its pipeline hides fails it.
# pipefail would fail a broken pipe (141) too, and would let `! a | b` pass where it should not.
__dsh_stages() {
  local status stages=("$@")
  [ "${stages[$# - 1]}" = 0 ] || return 0
  for status; do case $status in 0 | 141) ;; *) __dsh_hidden=$status ;; esac; done
}
__dsh_end() {
  [ "$1" != 0 ] || exit "${__dsh_hidden:-0}"
  exit "$1"
}
__dsh_each() {
  __dsh_stages "$@"
  [ "${__dsh_level-}" != "$BASH_SUBSHELL" ] || return 0
  __dsh_level=$BASH_SUBSHELL __dsh_hidden=
  trap '__dsh_end $?' EXIT
}
set -T
trap '__dsh_each "${PIPESTATUS[@]}"' DEBUG
