name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  schedule:
    - cron: "17 3 * * 6"
  workflow_dispatch:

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
          rustup component add clippy rustfmt
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
      - run: cargo xtask test --wide
        if: github.event_name == 'push'
        env:
          # As in .ci/run, so that its build is used.
          CARGO_INCREMENTAL: 0
          CARGO_PROFILE_DEV_DEBUG: false

  # The README's figures are measured again each week. Each part has a job, since one would outlast the runner's limit.
  measure:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 350
    container: rust:1-trixie
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: kernels, command: prove --only kernels --out results }
          - { name: conditions, command: prove --only conditions }
          - { name: matrix, command: prove --only machines --only models --only faults --only repeats --only reproducers }
          - { name: cover, command: cover --out results }
          - { name: mutate, command: 'mutate --seed "$GITHUB_RUN_NUMBER" --sample 100 --out results' }
    steps:
      - uses: actions/checkout@v4
      - name: Prepare the container
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends xz-utils flex bison bc rsync libelf-dev
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          mkdir results
      - run: cargo xtask ${{ matrix.command }} | tee results/summary.log
        shell: bash
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ${{ matrix.name }}
          path: results

  dist:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container: rust:1-trixie
    steps:
      - uses: actions/checkout@v4
      - run: |
          apt-get update
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          cargo xtask dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            target/dist/*.deb
            target/dist/*.tar.gz

  release:
    if: github.ref_type == 'tag'
    needs: [ci, lab]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --notes "See CHANGELOG.md." ./*
        env:
          GH_TOKEN: ${{ github.token }}

  # The installed lab, as a distribution would use it: no checkout and no Rust, with the rows shared among four jobs.
  lab:
    needs: dist
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container: debian:trixie
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: |
          apt-get update
          apt-get install --yes --no-install-recommends ./pmucheck-lab_*_amd64.deb
      - run: pmucheck-lab run --machine all --shard ${{ matrix.shard }}/4 --format junit --output results.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.shard }}
          path: results.xml
