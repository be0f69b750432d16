name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The checks use Debian 12's packages, and the end-to-end cluster makes namespaces.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
        with:
          # .ci/semver reads the last release's commit.
          fetch-depth: 0
          persist-credentials: false
      - name: Prepare Git and Rust
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
      - uses: actions/cache@v4
        with:
          path: ~/.cache/troupe
          key: tools-${{ hashFiles('.ci/semver', '.ci/web', 'manager/sandbox/src/host/packages.rs') }}
      - run: .ci/run
