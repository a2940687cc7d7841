name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # The lab fetches from the host's Debian mirror, and the default seccomp profile denies perf_event_open.
    container:
      image: rust:1-trixie
      options: --security-opt seccomp=unconfined --cap-add PERFMON
    steps:
      - uses: actions/checkout@v4
      - uses: taiki-e/install-action@v2
        with:
          tool: cargo-nextest
      - name: Prepare the container
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends xz-utils zstd
          rustup component add clippy rustfmt
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
