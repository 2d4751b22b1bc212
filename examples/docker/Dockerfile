# Patches the official vLLM image. Build the tool's image first, at the top of the repository:
#   docker build -t vllm-patch . && docker build -t vllm-patched examples/docker
ARG BASE=vllm/vllm-openai:v0.35.0
FROM vllm-patch AS tool

# One layer, which holds the touched files and what it takes to roll them back.
FROM ${BASE} AS patched
RUN --mount=from=tool,target=/tool --mount=target=/src /tool/vllm-patch apply --strict /src/patches --locked /src/vllm-patch.lock

# Optional: refuse to start unless the files are still those that were reviewed.
FROM patched
COPY --from=tool /vllm-patch /usr/local/bin/
COPY vllm-patch.lock /etc/
ENTRYPOINT ["/bin/sh", "-c", "vllm-patch verify --locked /etc/vllm-patch.lock && exec vllm serve \"$@\"", "sh"]
