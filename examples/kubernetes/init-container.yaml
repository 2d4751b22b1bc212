# The stock image, patched as it starts. An init container brings the tool:
#   docker build --target init --tag registry.example.com/vllm-patch:init --push .
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # A Service named `vllm` would set VLLM_PORT, which vLLM reads.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534}
      initContainers:
        - name: tool
          image: registry.example.com/vllm-patch:init
          command: [cp, /vllm-patch, /tool/]
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: tool, mountPath: /tool}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.36.0
          command: [/tool/vllm-patch, run, /patches, --strict, --overlay, /overlay, --, vllm, serve]
          args: [Qwen/Qwen3-8B]
          env:
            - {name: HOME, value: /home/vllm}
            - {name: WARMUP_BRIDGE, value: "1"}
            - {name: WARMUP_REQUIRE, value: "1"}
            - {name: VPATCH_CACHE_TRACE, value: /logs/trace.jsonl}
            - {name: VPATCH_STEP_LOG, value: /logs/steps.jsonl}
            - {name: VPATCH_LOG_MAX_MB, value: "100"}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
          resources:
            limits: {nvidia.com/gpu: 1}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /health, port: http}
          readinessProbe:
            httpGet: {path: /vpatch/ready, port: http}
            periodSeconds: 2
          volumeMounts:
            - {name: tool, mountPath: /tool, readOnly: true}
            - {name: patches, mountPath: /patches, readOnly: true}
            - {name: overlay, mountPath: /overlay}
            - {name: home, mountPath: /home/vllm}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
            - {name: logs, mountPath: /logs}
        # Serves the logs as Prometheus metrics. It has no probe, so the pod's readiness does not wait for them.
        - name: watch
          image: registry.example.com/vllm-patch:init
          command: [/vllm-patch, watch, /logs, --listen, "0.0.0.0:9464"]
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
          ports:
            - {name: metrics, containerPort: 9464}
          volumeMounts:
            - {name: logs, mountPath: /logs, readOnly: true}
      volumes:
        - {name: tool, emptyDir: {}}
        - {name: patches, configMap: {name: vllm-patches}}
        - {name: overlay, emptyDir: {}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
        - {name: logs, emptyDir: {}}
