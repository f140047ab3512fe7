# From the repository's root: docker build -f deploy/Dockerfile -t REGISTRY/berth:0.1.0 .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/berth UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project
COPY . .
RUN uv sync --frozen --no-dev --no-editable

FROM python:3.11-slim
COPY --from=build /opt/berth /opt/berth
# OpenShift runs the image as a user of its own choice, in group 0.
RUN install -d -o 65532 -g 0 -m 770 /data
# Only /data and /tmp are ever written, so the root file system can be read-only.
ENV PATH=/opt/berth/bin:$PATH HOME=/tmp BERTH_DATA_DIR=/data PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# Threads that share a GIL gain nothing from a heap for each.
ENV MALLOC_ARENA_MAX=1
USER 65532:65532
EXPOSE 8000 9090
ENTRYPOINT ["berth"]
CMD ["up", "--host=::"]
