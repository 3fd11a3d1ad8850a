# shellcheck shell=bash
# What the other scripts fetch, and where. Source it from the project's root.

tools=${DSH_MCP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/dsh-mcp-dev}

need() {
  command -v "$1" >/dev/null || {
    echo "$1 is missing: install $2." >&2
    exit 1
  }
}

# need_package COMMAND PACKAGE: installs it with apt where that needs no password.
need_package() {
  local as_root=()
  command -v "$1" >/dev/null && return
  [ "$(id -u)" = 0 ] || as_root=(sudo --non-interactive)
  if command -v apt-get >/dev/null && "${as_root[@]}" true 2>/dev/null; then
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" apt-get install -qq --yes "$2" >&2
  fi
  need "$1" "it, for example with \`sudo apt install $2\`"
}

# fetch_dsh FILE [PLATFORM]: prints the executable of the DSH wheel that a requirements file pins.
fetch_dsh() {
  local root executable install
  root=$tools/dsh-$(sed -n '1s/.*==\([^ ]*\).*/\1/p' "$1")${2+-$2}
  if [ ! -e "$root/installed" ]; then
    if [ $# -eq 1 ] && command -v uv >/dev/null; then
      install=(uv pip install)
    else
      need python3 "uv, or Python with pip"
      install=(env PIP_ROOT_USER_ACTION=ignore python3 -m pip install --disable-pip-version-check)
    fi
    echo "Fetching DSH into $root" >&2
    rm -rf "$root"
    "${install[@]}" --quiet --no-deps --require-hashes --only-binary :all: --target "$root" \
      ${2+--platform "$2"} -r "$1" >&2 || exit
    touch "$root/installed"
  fi
  for executable in "$root"/deepseek_harness_runtime/runtime/deepseek-harness-sdk-runtime-*{64,64.exe}; do
    [ ! -f "$executable" ] || echo "$executable"
  done
}

# python_tool NAME VERSION: prints the executable of a tool from PyPI.
python_tool() {
  local root=$tools/$1-$2 bin=bin
  [[ $OSTYPE != msys && $OSTYPE != cygwin ]] || bin=Scripts
  if [ ! -e "$root/installed" ]; then
    need python3 "Python with pip"
    python3 -m venv --clear "$root" >&2 && "$root/$bin/python" -m pip install --quiet "$1==$2" >&2 || exit
    touch "$root/installed"
  fi
  echo "$root/$bin/$1"
}

# Sets DSH_MCP_TEST_DSH, and sees to the sandbox that DSH runs commands in.
use_dsh() {
  [ "$(uname)" != Linux ] || need_package bwrap bubblewrap
  DSH_MCP_TEST_DSH=$(fetch_dsh host/src/dsh/wheel.txt)
  export DSH_MCP_TEST_DSH
}
