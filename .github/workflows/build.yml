name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    name: ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "25"
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - name: Install Rust and maturin
        run: |
          rustup toolchain install 1.100 --profile minimal
          rustup default 1.100
          python -m pip install maturin
      - name: Run the tests
        if: runner.os == 'Linux'
        run: cargo test --locked
      # The integration tests read /proc. On macOS, the smoke test below covers the JVM.
      - name: Run the unit tests
        if: runner.os == 'macOS'
        run: cargo test --locked --lib --bins
      - name: Build the packages
        run: scripts/package
      - name: Evaluate through the wheel
        run: |
          python -m pip install target/dist/*.whl
          .ci/smoke-test "$(command -v fusee)"
      - uses: actions/upload-artifact@v6
        with:
          name: packages-${{ matrix.runner }}
          path: target/dist

  jar:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "25"
      - uses: actions/download-artifact@v7
        with:
          pattern: packages-*
          merge-multiple: true
          path: dist
      - name: Build one jar for all platforms
        run: scripts/jar dist/native
      - uses: actions/upload-artifact@v6
        with:
          name: jar
          path: target/jar/fusee-*
