# An image that holds the static binary, /vllm-patch, and nothing else.
#   docker build -t vllm-patch .
ARG RUST=rust:1
FROM ${RUST} AS build
WORKDIR /src
COPY . .
RUN binary=$(scripts/build-static) && mkdir /out && cp "$binary" /out/

FROM scratch
COPY --from=build /out/vllm-patch /vllm-patch
ENTRYPOINT ["/vllm-patch"]
