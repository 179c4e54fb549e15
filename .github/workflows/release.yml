# Publishing a release attaches wheels to it, and puts the playground on GitHub Pages.
# Started by hand, the workflow builds and tests the same files, and publishes nothing.
name: Release

on:
  release:
    types: [published]
  workflow_dispatch:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  playground:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that the tag names the crate's version
        if: github.event_name == 'release'
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      # scripts/bundle gets Trunk and Binaryen with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: scripts/bundle
      - uses: actions/upload-artifact@v6
        with:
          name: playground
          path: dist
          if-no-files-found: error

  wheel:
    needs: playground
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v7
        with:
          name: playground
          path: dist
      - name: Build the wheel
        if: runner.os != 'Windows'
        run: scripts/wheel target/wheels --release
      - name: Build the wheel on Windows
        if: runner.os == 'Windows'
        env:
          # The program then needs no Visual C++ runtime.
          RUSTFLAGS: -C target-feature=+crt-static
        run: |
          . scripts/toolchain.sh
          rustup toolchain install "$RUST_VERSION" --no-self-update --profile minimal
          python -m pip install --requirement scripts/requirements/wheel.txt
          RUSTUP_TOOLCHAIN=$RUST_VERSION maturin build --locked --release --out target/wheels
      - name: Install the wheel and use it
        run: |
          python -m pip install --no-index target/wheels/*.whl
          python tests/packaging/smoke.py dist
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.os }}
          path: target/wheels/*.whl
          if-no-files-found: error

  # The two jobs that may write run none of the project's code.
  attach:
    if: github.event_name == 'release'
    needs: wheel
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Attach the wheels and the playground's single file
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release upload "$GITHUB_REF_NAME" ./*.whl standalone.html

  site:
    if: github.event_name == 'release' && !github.event.release.prerelease
    needs: wheel
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    concurrency: pages
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: playground
          path: dist
      - uses: actions/upload-pages-artifact@v5
        with:
          path: dist
      - id: deployment
        uses: actions/deploy-pages@v5
