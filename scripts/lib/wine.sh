# shellcheck shell=bash
# Wine, and a Rust that builds for Windows. Source it after tools.sh.

: "${tools:?}"
windows_target=x86_64-pc-windows-gnu
wine_root=$tools/wine-root
windows_rust=$tools/windows-rust
windows_programs=$tools/windows-programs

# Debian 13's, in a folder: Debian 12's Wine 8 cannot start DSH.
fetch_wine() {
  [ ! -e "$wine_root/installed" ] || return 0
  need_package debootstrap debootstrap
  echo "Fetching Wine into $wine_root" >&2
  rm -rf "$wine_root"
  debootstrap --variant=minbase --include=wine,wine64 trixie "$wine_root" >/dev/null
  touch "$wine_root/installed"
}

# conda-forge has no standard library for this target, so cargo builds one from its source.
fetch_windows_rust() {
  local part library=$windows_rust/lib/rustlib/$windows_target/lib
  need_package x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32
  [ ! -e "$library/rsend.o" ] || return 0
  need micromamba "it: it fetches Rust and its source from conda-forge"
  micromamba create --yes --quiet --prefix "$windows_rust" --override-channels --channel conda-forge \
    rust=1.96.0 rust-src=1.96.0
  mkdir -p "$library"
  for part in rsbegin rsend; do
    RUSTC_BOOTSTRAP=1 "$windows_rust/bin/rustc" --target $windows_target --emit obj -o "$library/$part.o" \
      "$windows_rust/lib/rustlib/src/rust/library/rtstartup/$part.rs"
  done
}

# windows_cargo COMMAND [ARGUMENT...]
windows_cargo() {
  PATH=$windows_rust/bin:$PATH RUSTC_BOOTSTRAP=1 \
    cargo "$1" --locked -Zbuild-std --target $windows_target --target-dir target/windows "${@:2}"
}

# Python 3.9, which `setup` must get along with, and a PowerShell.
fetch_windows_programs() {
  [ ! -e "$windows_programs/Lib/site-packages/pip" ] || return 0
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

# in_wine [NAME=VALUE...] PROGRAM [ARGUMENT...]: with a home of its own. All that it started ends with it.
in_wine() {
  # Wine's server saves the registry as it ends.
  # shellcheck disable=SC2016
  local variables=() run_and_save='wine "$@"; status=$?; wineserver --kill; wineserver --wait; exit $status'
  while [[ $1 = *=* ]]; do
    variables+=("$1")
    shift
  done
  mkdir -p "$tools/wine-home"
  bwrap --bind "$wine_root" / --dev /dev --proc /proc --tmpfs /tmp --unshare-pid --die-with-parent \
    --ro-bind /etc/resolv.conf /etc/resolv.conf --ro-bind /etc/hosts /etc/hosts --ro-bind /etc/ssl /etc/ssl \
    --bind "$tools" "$tools" --bind "$PWD" "$PWD" --chdir "$PWD" \
    env -i PATH=/usr/bin:/bin LANG=C.UTF-8 HOME="$tools/wine-home" WINEDEBUG=-all \
    WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' "${variables[@]}" \
    sh -c "$run_and_save" sh "$@"
}
