# The stock image, patched as it starts, on a cluster that has image volumes. The tool's image is one:
#   docker build --tag registry.example.com/vllm-patch --push .
# A runtime that mounts them noexec, as early CRI-O did, cannot start it: use init-container.yaml there.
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
    spec:
      # A Service named `vllm` would set VLLM_PORT, which vLLM reads.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.36.0
          command: [/tool/vllm-patch, run, /patches, --strict, --overlay, /overlay, --, vllm, serve]
          args: [Qwen/Qwen3-8B]
          env:
            - {name: HOME, value: /home/vllm}
            - {name: WARMUP_BRIDGE, value: "1"}
            - {name: WARMUP_REQUIRE, value: "1"}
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
      volumes:
        - {name: tool, image: {reference: registry.example.com/vllm-patch}}
        - {name: patches, configMap: {name: vllm-patches}}
        - {name: overlay, emptyDir: {}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
