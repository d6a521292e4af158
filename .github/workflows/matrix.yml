name: Matrix

on:
  push:
    branches: [main]
  # New releases of Airflow, pydantic-ai and the SDKs can break a commit that passed.
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions: {}

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: read
    outputs:
      sessions: ${{ steps.list.outputs.sessions }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - id: list
        shell: bash
        run: |
          sessions=$(
            python scripts/check.py --list --json --no-dependencies --sessions tests packaging peers hooks deployment demo |
              jq --compact-output 'map({session})'
          )
          echo "sessions=$sessions" >> "$GITHUB_OUTPUT"

  session:
    name: ${{ matrix.session }}
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.sessions) }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: python scripts/check.py --session "$SESSION"
        env:
          SESSION: ${{ matrix.session }}
