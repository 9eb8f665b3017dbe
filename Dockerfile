# The server and the command-line client, for hosts with or without a GPU. See docs/deployment.md.

ARG BUILD_IMAGE=docker.io/mambaorg/micromamba:2.3.2
ARG RUNTIME_IMAGE=docker.io/library/debian:13-slim

FROM ${BUILD_IMAGE} AS build
USER root
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
WORKDIR /src

COPY environment.yml ./
COPY scripts/common.sh scripts/environments.sh scripts/
# Behind a private certificate authority, pass --secret id=ca-bundle,src=FILE.
RUN --mount=type=secret,id=ca-bundle \
    if [[ -f /run/secrets/ca-bundle ]]; then export MAMBA_SSL_VERIFY=/run/secrets/ca-bundle; fi; \
    source scripts/common.sh; \
    set_up

# By default those of every supported card. Each entry adds minutes to the build.
ARG GPUREDUCE_CUDA_ARCHS
COPY . .
RUN source scripts/common.sh; \
    activate; \
    GPUREDUCE_CUDA_ARCHS=${GPUREDUCE_CUDA_ARCHS:-$portable_archs}; \
    configure build -DGPUREDUCE_BUILD_TESTS=OFF; \
    ninja -C build -j "$(nproc)" gpureduce-server gpureduce; \
    scripts/collect-programs.sh /opt/gpureduce build/bin/gpureduce-server build/bin/gpureduce

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="gpureduce" \
      org.opencontainers.image.description="Exact array reductions as a gRPC service"
# The public roots, for `gpureduce --tls`.
COPY --from=build /src/.env/ssl/cacert.pem /etc/ssl/certs/ca-certificates.crt
COPY --from=build /opt/gpureduce /opt/gpureduce

# The NVIDIA runtime reads these to mount the host's driver; other runtimes ignore them.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    NVIDIA_REQUIRE_CUDA="cuda>=13.0" \
    CUDA_CACHE_PATH=/tmp/cuda-cache
# GKE mounts the driver here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# The health check has a listener of its own, so that it keeps working under TLS.
ENV PATH=/opt/gpureduce/bin:/usr/bin:/bin \
    GPUREDUCE_LISTEN=0.0.0.0:50051 \
    GPUREDUCE_METRICS_LISTEN=0.0.0.0:9464 \
    GPUREDUCE_HEALTH_LISTEN=127.0.0.1:50052
# A container's own files go with it, so accumulators are off until this names a file in a volume,
# or a database. A new volume at this folder takes its permissions.
ENV GPUREDUCE_ACCUMULATOR_DB=""
RUN mkdir -m 770 /var/lib/gpureduce && chgrp 65532 /var/lib/gpureduce
# The same for the volume of a Unix socket, whose clients may be any user.
RUN mkdir -m 775 /run/gpureduce && chgrp 65532 /run/gpureduce

USER 65532:65532
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m \
    CMD gpureduce health --server "$GPUREDUCE_HEALTH_LISTEN" --service readiness
ENTRYPOINT ["gpureduce-server"]
