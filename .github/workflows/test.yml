# The README's two commands on each platform. This workflow has been checked with actionlint, but has not yet run.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  readme:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    env:
      PY_PYTHON: "3.11" # which Python the `py` of Windows starts
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      # Each command is found first, so that the step fails if the README no longer has it.
      - name: Install, and score the sample
        if: runner.os != 'Windows'
        run: |
          line=$(grep -m1 '^python3 -m venv .*stream-eval replay' README.md)
          bash -ec "$line"
      - name: Run the tests
        if: runner.os != 'Windows'
        run: |
          line=$(grep -m1 '^python3 -m venv .*pytest' README.md)
          bash -ec "$line"

      - name: Install, and score the sample, in cmd
        if: runner.os == 'Windows'
        shell: cmd
        run: >-
          py -m venv .venv && .venv\Scripts\pip install . &&
          .venv\Scripts\stream-eval replay recordings\simulated-sit-stand_v1.0.0_cyton.zip --out report
      - name: Run the tests, in cmd
        if: runner.os == 'Windows'
        shell: cmd
        run: .venv\Scripts\pip install -e ".[test]" && .venv\Scripts\pytest -n auto
