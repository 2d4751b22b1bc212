# A GitHub Actions job that tells you each morning whether your patches fit the newest vLLM.
# Set the repository variable VLLM_PATCH_SOURCE to git+URL@TAG of your copy of vllm-patch.
name: Patches on the newest vLLM

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install vllm-patch
        run: pipx install --include-deps "vllm-patch[types] @ $SOURCE"
        env:
          SOURCE: ${{ vars.VLLM_PATCH_SOURCE }}
      - name: Check
        run: vllm-patch check patches/ --release latest --strict --types --markdown >>"$GITHUB_STEP_SUMMARY"
