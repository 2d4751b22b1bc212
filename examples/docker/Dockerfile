# Patches the official vLLM image. At the top of the repository, put the tool here and then build:
#   docker build --output examples/docker . && docker build -t vllm-patched examples/docker
ARG BASE=vllm/vllm-openai:v0.36.0

# One layer, which holds the touched files and what it takes to roll them back.
FROM ${BASE} AS patched
RUN --mount=target=/src /src/vllm-patch apply --strict /src/patches --locked /src/vllm-patch.lock

# Optional: refuse to start unless the files are still those that were reviewed.
FROM patched
COPY vllm-patch /usr/local/bin/
COPY vllm-patch.lock /etc/
ENTRYPOINT ["/bin/sh", "-c", "vllm-patch verify --locked /etc/vllm-patch.lock && exec vllm serve \"$@\"", "sh"]
