name: Gitleaks

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  scan:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Search the whole history for secrets
        run: >
          docker run --rm --network none --user "$(id -u)" --volume "$PWD:/repository:ro" ghcr.io/gitleaks/gitleaks:v8.16.0
          detect --source /repository --config /repository/.github/gitleaks.toml --redact --verbose
