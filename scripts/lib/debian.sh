# shellcheck shell=bash
# Debian 13 in a folder, with a Rust that builds for other systems, and Wine: Debian 12's cannot start
# DSH. Making it needs root. Source this after tools.sh.

: "${tools:?}"
debian=$tools/debian

# in_debian PROGRAM [ARGUMENT...]: all that it starts ends with it.
in_debian() {
  local cargo_home=${CARGO_HOME:-$HOME/.cargo}
  bwrap --bind "$debian" / --dev /dev --proc /proc --perms 1777 --tmpfs /tmp --unshare-pid --die-with-parent \
    --ro-bind /etc/resolv.conf /etc/resolv.conf --ro-bind /etc/hosts /etc/hosts \
    --bind "$tools" "$tools" --bind "$PWD" "$PWD" --bind "$cargo_home/registry" /root/.cargo/registry --chdir "$PWD" \
    env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 HOME=/root "$@"
}

fetch_debian() {
  need_package bwrap bubblewrap
  [ -e "$debian/installed" ] || install_debian
  # The cargo inside shares these, and needs no network settings.
  cargo fetch --quiet --locked
  RUSTC_BOOTSTRAP=1 cargo fetch --quiet --manifest-path "$debian/usr/lib/rustlib/src/rust/library/Cargo.toml"
}

install_debian() {
  need_package debootstrap debootstrap
  echo "Fetching Wine and Rust into $debian" >&2
  rm -rf "$debian"
  debootstrap --variant=minbase --include=wine,wine64 trixie "$debian" >/dev/null
  sed 's/trixie/&-backports/' "$debian/etc/apt/sources.list" >"$debian/etc/apt/sources.list.d/backports.list"
  in_debian apt-get update -qq
  in_debian DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --target-release trixie-backports \
    cargo rust-clippy rust-src gcc libc6-dev gcc-mingw-w64-x86-64-win32 >/dev/null
  touch "$debian/installed"
}

# cross_cargo [NAME=VALUE...] -- COMMAND [ARGUMENT...]: it builds the standard library too, as Debian has
# none for these systems. Its Rust can be a release behind ours.
cross_cargo() {
  local variables=()
  while [ "$1" != -- ]; do
    variables+=("$1")
    shift
  done
  in_debian RUSTC_BOOTSTRAP=1 "${variables[@]}" cargo "$2" --locked --offline --ignore-rust-version -Zbuild-std "${@:3}"
}
