# The static binary, /vllm-patch, and nothing else: as a file in DIR, or as an image.
#   docker build --output DIR .
#   docker build -t vllm-patch .
ARG RUST=rust:1
FROM ${RUST} AS build
WORKDIR /src
COPY . .
RUN binary=$(scripts/build-static) && mkdir /out && cp "$binary" /out/

# With a `cp`, for an init container.
FROM busybox AS init
COPY --from=build /out/vllm-patch /vllm-patch

FROM scratch
COPY --from=build /out/vllm-patch /vllm-patch
ENTRYPOINT ["/vllm-patch"]
