name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # The program then needs no newer C library than Debian 12's.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends zip
      - run: RELEASES_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download" packaging/build
      - name: Check that the tag names this version
        run: test "$(target/packaged/anima --version)" = "anima ${GITHUB_REF_NAME#v}"
      - name: Run a jailed command with a secret
        run: |
          echo not-a-real-value | target/packaged/anima vault add demo
          test "$(target/packaged/anima run --secret T=demo -- printenv T)" = '***'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
      - name: Gather the files, and check them against the sums of their builds
        run: |
          mkdir release
          cp ubuntu-*/anima* ubuntu-24.04/install.sh release
          sort -u -k 2 ubuntu-*/SHA256SUMS > release/SHA256SUMS
          cd release && sha256sum --check SHA256SUMS
      - name: Make a draft, for a maintainer to publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" release/* --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes
