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
          - {architecture: x86_64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    # Programs built on Debian 12 need no newer glibc than Lambda has.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: |
          version=$(cargo pkgid --package startline-agent | sed 's/.*@//')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::Cargo.toml says $version, so the tag must be v$version"
            exit 1
          fi
      - run: make package-programs package-cli
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          # The image that is released comes from the Dockerfile, below.
          path: |
            dist/
            !dist/startline-image-*.tar
          if-no-files-found: error

  macos:
    strategy:
      matrix:
        runner: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install
      - run: make package-cli
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/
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
          docker build --pull --label "org.opencontainers.image.version=$version" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$image" .
          docker save --output startline-image-${{ matrix.architecture }}.tar "$image"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: startline-image-*.tar
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: [package, macos, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
          path: dist
      - name: Push the image and the charts
        # Helm and crane both read Docker's credentials.
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          make release REGISTRY="ghcr.io/$GITHUB_REPOSITORY_OWNER"
      - name: Draft the release
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/release/*
