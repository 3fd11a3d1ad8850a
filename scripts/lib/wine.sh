# shellcheck shell=bash
# Building for Windows, and running under Wine. Source it after debian.sh.

: "${tools:?}" "${debian:?}"
windows_target=x86_64-pc-windows-gnu
windows_programs=$tools/windows-programs

# Cargo builds all of the standard library but these.
build_startup_objects() {
  local part sysroot library
  sysroot=$(in_debian rustc --print sysroot)
  library=$sysroot/lib/rustlib/$windows_target/lib
  mkdir -p "$debian/$library"
  for part in rsbegin rsend; do
    [ -e "$debian/$library/$part.o" ] || in_debian RUSTC_BOOTSTRAP=1 rustc --target $windows_target --emit obj \
      -o "$library/$part.o" "$sysroot/lib/rustlib/src/rust/library/rtstartup/$part.rs"
  done
}

# Python 3.9, which `setup` must get along with, and a PowerShell.
fetch_windows_programs() {
  [ ! -e "$windows_programs/Lib/site-packages/pip" ] || return 0
  need micromamba "it: it fetches Python and PowerShell for Windows from conda-forge"
  rm -rf "$windows_programs"
  micromamba create --yes --quiet --prefix "$windows_programs" --platform win-64 --override-channels \
    --channel conda-forge python=3.9 pip powershell
  # micromamba lays pip out as on Linux.
  mv "$windows_programs"/lib/python3.9/site-packages/* "$windows_programs/Lib/site-packages"
  rm -r "${windows_programs:?}/lib"
}

# As Wine sees it.
windows_path() {
  echo "Z:${1//\//\\}"
}

# in_wine [NAME=VALUE...] PROGRAM [ARGUMENT...]
in_wine() {
  # Wine's server saves the registry as it ends.
  # shellcheck disable=SC2016
  local variables=() run_and_save='wine "$@"; status=$?; wineserver --kill; wineserver --wait; exit $status'
  while [[ $1 = *=* ]]; do
    variables+=("$1")
    shift
  done
  in_debian WINEDEBUG=-all WINEDLLOVERRIDES=winemenubuilder.exe= "${variables[@]}" \
    sh -c "$run_and_save" sh "$@"
}
