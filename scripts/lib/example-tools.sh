# shellcheck shell=bash
# Installs the pinned tools of the JavaScript and Python examples. Source it from the project's root.

# shellcheck source=scripts/lib/tools.sh
. scripts/lib/tools.sh

# Prints a folder that holds the JavaScript example, its packages and the WIT, laid out as in the
# project. The packages take 400 MB, so they stay out of the checkout.
javascript_example() {
  local source=examples/plugins/upgrade root
  need npm "Node.js 26 or later"
  root=$tools/javascript-$(git hash-object $source/package-lock.json)
  mkdir -p "$root/$source"
  rm -rf "$root/wit" "$root/$source/types"
  cp -R wit "$root/"
  cp $source/*.js $source/*.json "$root/$source/"
  if [ ! -e "$root/installed" ]; then
    npm ci --prefix "$root/$source" --no-audit --no-fund --loglevel error >&2 || exit
    touch "$root/installed"
  fi
  echo "$root/$source"
}

# Prints the folder of componentize-py, mypy and ruff.
python_tools() {
  local requirements=examples/plugins/annotate/requirements.txt root
  need python3 "Python 3.10 or later, with venv"
  root=$tools/python-$(git hash-object $requirements)
  if [ ! -e "$root/installed" ]; then
    python3 -m venv "$root" >&2 || exit
    "$root/bin/pip" install --quiet --disable-pip-version-check -r $requirements >&2 || exit
    touch "$root/installed"
  fi
  echo "$root/bin"
}
