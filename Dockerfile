ARG BASE=python:3.12-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/carrot
WORKDIR /src
COPY pyproject.toml README.md ./
COPY app app
COPY config config
COPY models models
COPY routers routers
RUN /opt/carrot/bin/pip install --no-cache-dir ".[otel,replicas]"

FROM ${BASE}
RUN useradd --uid 10001 --home-dir /var/lib/carrot --create-home carrot
COPY --from=build /opt/carrot /opt/carrot
ENV PATH=/opt/carrot/bin:$PATH \
    CARROT_CONFIG=/etc/carrot/carrot.yaml \
    CARROT_STATE_DIR=/var/lib/carrot
USER 10001
WORKDIR /var/lib/carrot
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["carrot"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
