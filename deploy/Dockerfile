# One target for each service. From the repository's root:
#   docker build --file deploy/Dockerfile --target scheduler --tag crossdock/scheduler:VERSION .
# Dependencies lie below Crossdock's own code, so a new release of that changes one small layer.

ARG PYTHON_IMAGE=docker.io/library/python:3.11-slim-bookworm
# Tasks run in the host-launcher's image, and need git, ssh and at times a compiler. The same Python version as above.
ARG HOST_IMAGE=docker.io/library/python:3.11-bookworm
ARG NODE_IMAGE=docker.io/library/node:24-bookworm-slim


FROM ${NODE_IMAGE} AS ui
WORKDIR /source/web
COPY web/package.json web/package-lock.json web/.npmrc ./
RUN --mount=type=cache,target=/root/.npm npm ci --include=dev --ignore-scripts --no-audit --no-fund --prefer-offline
COPY web ./
RUN npm run build


FROM ${PYTHON_IMAGE} AS code
COPY . /source
RUN --mount=type=cache,target=/var/cache/build cp /source/deploy/packaging/install.sh /source \
 && CROSSDOCK_BUILD_UI=skip /source/install.sh --no-deps --refresh-package crossdock . \
 && mkdir /code && cd /opt/crossdock && cp -a --parents bin/crossdock lib /code


FROM ${PYTHON_IMAGE} AS chassis
RUN echo crossdock:x:10001:10001::/var/lib/crossdock:/bin/sh >>/etc/passwd && echo crossdock:x:10001: >>/etc/group \
 && install -d -o 10001 -g 10001 /var/lib/crossdock
ENV PATH=/opt/crossdock/bin:$PATH HOME=/var/lib/crossdock CROSSDOCK_DATA_DIR=/var/lib/crossdock \
    CROSSDOCK_HOST=0.0.0.0 CROSSDOCK_PROMETHEUS_HOST=0.0.0.0 CROSSDOCK_PROMETHEUS_PORT=9090
WORKDIR /var/lib/crossdock
ENTRYPOINT ["crossdock"]
COPY pyproject.toml requirements-dev.txt deploy/packaging/install.sh /usr/share/crossdock/
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra chassis

FROM chassis AS listener
ENV CROSSDOCK_PORT=8080


FROM listener AS gateway
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra gateway
COPY --from=ui /source/services/gateway/crossdock_gateway/static /opt/crossdock/ui
ENV CROSSDOCK_UI_DIR=/opt/crossdock/ui
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "gateway"]


FROM listener AS scheduler
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra scheduler
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "scheduler"]


FROM listener AS metrics-ingest
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra metrics-ingest
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "metrics-ingest"]


FROM listener AS model-registry
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra model-registry
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "model-registry"]


FROM listener AS serving-manager
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra serving-manager
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "serving-manager"]


FROM listener AS inference-router
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra inference-router
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "inference-router"]


FROM listener AS pipeline-controller
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra pipeline-controller
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "pipeline-controller"]


FROM listener AS webhook-dispatcher
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra webhook-dispatcher
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "webhook-dispatcher"]


FROM listener AS clearml-bridge
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra clearml-bridge
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "clearml-bridge"]


FROM chassis AS slurm-submitter
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra slurm-submitter
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "slurm-submitter"]


FROM chassis AS k8s-renderer
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra k8s-renderer
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "k8s-renderer"]


FROM ${HOST_IMAGE} AS host-launcher
RUN echo crossdock:x:10001:10001::/var/lib/crossdock:/bin/sh >>/etc/passwd && echo crossdock:x:10001: >>/etc/group \
 && install -d -o 10001 -g 10001 /var/lib/crossdock
ENV PATH=/opt/crossdock/bin:$PATH HOME=/var/lib/crossdock CROSSDOCK_DATA_DIR=/var/lib/crossdock \
    CROSSDOCK_HOST=0.0.0.0 CROSSDOCK_PROMETHEUS_HOST=0.0.0.0 CROSSDOCK_PROMETHEUS_PORT=9090
WORKDIR /var/lib/crossdock
ENTRYPOINT ["crossdock"]
COPY pyproject.toml requirements-dev.txt deploy/packaging/install.sh /usr/share/crossdock/
RUN --mount=type=cache,target=/var/cache/build /usr/share/crossdock/install.sh -r pyproject.toml --extra host-launcher uv
COPY --from=code /code /opt/crossdock
USER 10001:10001
CMD ["service", "host-launcher"]
