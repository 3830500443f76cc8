FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY service service
# "[dask]" makes an image that can also be a Dask scheduler or worker.
ARG EXTRAS=""
RUN python -m venv /opt/nearkin \
    && /opt/nearkin/bin/pip install --no-cache-dir -c constraints.txt ".${EXTRAS}"
# Kernels for x86-64 processors with AVX2 or AVX-512, so that a new container need not compile.
RUN /opt/nearkin/bin/python -m nearkin.kernels.prebuilt /opt/nearkin/kernels

FROM python:3.11-slim
# Any user may write to /data, since some platforms choose the UID themselves.
RUN groupadd --gid 10001 nearkin \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home nearkin \
    && install -d -o nearkin -g nearkin -m 1777 /data
COPY --from=build /opt/nearkin /opt/nearkin
# All that the service writes goes to /data, so the root can be read-only.
ENV PATH=/opt/nearkin/bin:$PATH \
    HOME=/data \
    NEARKIN_STORE=/data/store \
    NEARKIN_PREBUILT_KERNELS=/opt/nearkin/kernels \
    XDG_CACHE_HOME=/data/cache \
    XDG_CONFIG_HOME=/data/config \
    TMPDIR=/data/tmp
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# On other processors the first start compiles the kernels, which is slow under a small CPU quota.
HEALTHCHECK --start-period=180s --interval=10s --timeout=5s CMD ["python", "-I", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["nearkin", "serve", "--host", "0.0.0.0"]
