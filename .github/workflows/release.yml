name: Release

on:
  push:
    tags: ["*-v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    outputs:
      package: ${{ steps.package.outputs.name }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: package
        run: echo "name=${GITHUB_REF_NAME%-v*}" >> "$GITHUB_OUTPUT"
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: python scripts/check.py --session release -- "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  # A job of its own, so that no code from the checkout or its dependencies runs with the right to publish.
  publish:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    environment: release-${{ needs.build.outputs.package }}
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
