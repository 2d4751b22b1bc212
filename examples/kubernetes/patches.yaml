# The patches. From a folder: kubectl create configmap vllm-patches --from-file=patches/
apiVersion: v1
kind: ConfigMap
metadata:
  name: vllm-patches
data:
  series: |
    precache-gate
    cache-trace
    step-timing
    longer-handshake.toml
  longer-handshake.toml: |
    name = "longer-handshake"

    [[edit]]
    op = "replace-once"
    file = "v1/engine/core.py"
    old = "HANDSHAKE_TIMEOUT_MINS = 5\n"
    new = "HANDSHAKE_TIMEOUT_MINS = 15\n"
