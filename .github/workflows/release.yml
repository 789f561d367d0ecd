# Builds and tests the packages. For a tag such as v0.1.0, it then publishes them as a release.
name: release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-24.04
    # The tests mount file systems and make namespaces.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(scripts/revision | cut -d' ' -f1)"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: make lint-workflows test-packages test-aarch64
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/packages/
          if-no-files-found: error

  # Also the one run of the aarch64 archive on an Arm processor.
  action:
    needs: packages
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: x86_64}
          - {runner: ubuntu-24.04-arm, arch: aarch64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: mv rocr-rs-*-"$ARCH".tar.gz archive.tar.gz
        env:
          ARCH: ${{ matrix.arch }}
      - uses: ./
        with:
          archive: archive.tar.gz
      - run: rocr doctor
        shell: simulated-gpu {0}

  publish:
    if: github.ref_type == 'tag'
    needs: action
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: |
          sha256sum -- rocr* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes -- *
        env:
          GH_TOKEN: ${{ github.token }}
