name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        include:
          - {architecture: x86_64, runner: ubuntu-24.04, target: package}
          - {architecture: arm64, runner: ubuntu-24.04-arm, target: package-programs}
    runs-on: ${{ matrix.runner }}
    # Programs built on Debian 12 need no newer glibc than Lambda has.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: apt-get update && apt-get install --yes python3-venv
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: |
          version=$(cargo pkgid --package startline-agent | sed 's/.*@//')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::Cargo.toml says $version, so the tag must be v$version"
            exit 1
          fi
      - run: make ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          # The image that is released comes from the Dockerfile, below.
          path: |
            dist/
            !dist/startline-image-*.tar
          if-no-files-found: error

  image:
    strategy:
      matrix:
        include:
          - {architecture: x86_64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the image
        run: |
          version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
          image=localhost/startline:$version
          docker build --pull --label "org.opencontainers.image.version=$version" --tag "$image" .
          docker save --output startline-image-${{ matrix.architecture }}.tar "$image"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: startline-image-*.tar
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: [package, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum startline-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes startline-* SHA256SUMS
