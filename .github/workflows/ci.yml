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
    timeout-minutes: 90
    # .ci/run installs Debian's packages. The container has no Docker engine, so
    # the Compose run is skipped.
    container:
      image: golang:1.26-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the tests build the last release from the history
      - uses: actions/setup-node@v4 # Debian's Node.js is older than 20
        with:
          node-version: 20
      - uses: actions/setup-java@v4 # 21 for virtual threads; the last version is the default
        with:
          distribution: temurin
          java-version: |
            21
            17
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
