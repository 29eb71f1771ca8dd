# For the CPU:  docker build --tag pagoda .
# For NVIDIA:   docker build --tag pagoda --build-arg BUILDER=nvidia/cuda:12.8.1-devel-ubuntu24.04 \
#                                         --build-arg RUNTIME=nvidia/cuda:12.8.1-runtime-ubuntu24.04 .
ARG BUILDER=debian:12-slim
ARG RUNTIME=debian:12-slim

FROM ${BUILDER} AS builder
COPY . /source
RUN /source/run package

FROM ${RUNTIME}
RUN --mount=from=builder,source=/source/build-package,target=/package \
    apt-get update && apt-get install --yes --no-install-recommends /package/pagoda_*.deb && rm -r /var/lib/apt/lists
USER pagoda
VOLUME /var/lib/pagoda
ENV PAGODA_HOST=0.0.0.0
EXPOSE 8000
ENTRYPOINT ["pagoda"]
CMD ["serve", "HuggingFaceTB/SmolLM2-135M-Instruct"]
