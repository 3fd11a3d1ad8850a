name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  # The oldest that Cargo.toml allows.
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  linux:
    name: Lint, and every test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default --target wasm32-unknown-unknown
      - uses: Swatinem/rust-cache@v2
      - uses: actions/setup-node@v6
        with:
          node-version: "26"
      - name: Let bubblewrap make user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/lint
      - run: scripts/test --all

  others:
    name: Every test that ${{ matrix.os }} can run
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - uses: Swatinem/rust-cache@v2
      - run: |
          . scripts/lib/tools.sh
          use_dsh
          DSH_MCP_TEST_OLD_DSH=$(fetch_dsh scripts/lib/dsh-0.1.txt)
          export DSH_MCP_TEST_OLD_DSH
          cargo test --locked --no-fail-fast --lib --test e2e
          cargo test --locked --test e2e -- --ignored portable::
