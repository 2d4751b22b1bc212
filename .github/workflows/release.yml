# On a tag such as v0.1.0: tests, then drafts a release with a static binary and a wheel for each
# architecture.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: The tag is the crate's version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install actionlint, since the runner has no micromamba to do it with
        run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          echo "$(go env GOPATH)/bin" >>"$GITHUB_PATH"
      # As root, since some tests mount file systems and act as another user.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" bash .ci/run

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx install maturin==1.16.0
      - run: scripts/build-wheel --out dist
      - run: unzip -p dist/*.whl '*/scripts/vllm-patch' >"dist/vllm-patch-$(uname -m)-linux"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  draft:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          sha256sum -- vllm* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- vllm* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
