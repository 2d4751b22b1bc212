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

  # This one needs a runner that can serve your model, and a script of your own that starts the
  # server, sends it requests and stops it.
  prove:
    needs: check
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v4
      - name: Install vllm-patch and the newest vLLM
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "vllm-patch @ $SOURCE" vllm
          echo "$RUNNER_TEMP/venv/bin" >>"$GITHUB_PATH"
        env:
          SOURCE: ${{ vars.VLLM_PATCH_SOURCE }}
      - name: Does each patch work, and is it still needed?
        run: vllm-patch test patches/ --strict
      - name: Does each patch's code run?
        run: |
          vllm-patch run patches/ --coverage lines.jsonl -- ./smoke-test.sh
          vllm-patch coverage lines.jsonl --strict --lcov lcov.info
