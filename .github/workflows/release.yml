name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    # Naming the shell turns on pipefail.
    shell: bash

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # Some tests run the earlier releases, which they take from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: "22"
          check-latest: true
      - name: Check that the tag names the package's version
        run: |
          version=$(python -c 'import runpy; print(runpy.run_path("runtime/x402_trust/version.py")["__version__"])')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, and the package's version is $version." >&2
            exit 1
          fi
      - run: make lint test
      - run: make wheels bundle
      - run: sha256sum -- *.whl *.tar.gz *.mcpb > SHA256SUMS
        working-directory: dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # Only this job may write to the repository, and it runs none of the code that the build installs.
  draft:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
