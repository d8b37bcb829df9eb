import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import CARROT, bearer, serving
from tests.support.upstream import Stream, chunk, completion, error

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.exports.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.exports, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_metrics_add_up_over_workers(config_file, tmp_path):
    with serving([CARROT, "serve", "--config", config_file(), "--workers", 2], tmp_path / "log") as gateway:
        fresh = {"connection": "close"}
        for _ in range(60):
            gateway.chat(headers=fresh)
        for _ in range(10):
            families = text_string_to_metric_families(gateway.get("/metrics", fresh).text)
            values = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}
            assert values["carrot_requests_total", "answered", "large"] == 60
            assert values["carrot_tokens_total", "input", "large"] == 660


def test_spans_and_logs_tell_the_story_and_hold_no_canary(config_file, upstream, collector, tmp_path):
    echo = "bad key sk-CANARY for CANARY prompt"
    upstream.script("large", error(500, echo))
    upstream.script(
        "medium", completion(echo), Stream(chunk(content=echo), error(500, echo).body), error(400, echo, code=echo)
    )
    config = config_file(log_requests=True, large={"api_key_env": "LARGE_API_KEY"}, aliases={"old*": "medium"})
    environment = {"LARGE_API_KEY": "sk-CANARY", "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    with serving([CARROT, "serve", "--config", config], tmp_path / "log", **environment) as gateway:
        first = gateway.chat("CANARY prompt", headers={"traceparent": f"00-{TRACE_ID}-b7ad6b7169203331-01"})
        gateway.feedback(first, 1)
        for fields in (
            {"model": "old CANARY", "stream": True},
            {"model": "medium", "user": "CANARY"},
            {"model": "CANARY"},
        ):
            gateway.chat("CANARY prompt", **fields)
        shown = gateway.get("/metrics").text + repr(gateway.rows())

    lines = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    about_first = [line for line in lines if line.get("request_id") == first.headers["x-carrot-request-id"]]
    assert [line.get("fault") or line["status"] for line in about_first] == ["unavailable", "answered"]

    exports = map(ExportTraceServiceRequest.FromString, collector.exports)
    spans = [
        span
        for each in exports
        for resource in each.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    traced = {span.name: {a.key: a.value for a in span.attributes} for span in spans if span.trace_id.hex() == TRACE_ID}
    assert traced.keys() == {"route", "chat large", "chat medium"}
    assert traced["chat large"]["error.type"].string_value == "unavailable"
    assert traced["chat medium"]["gen_ai.usage.input_tokens"].int_value == 11

    stored = b"".join(path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file())
    assert b"medium" in stored
    assert b"canary" not in (stored + b"".join(collector.exports) + f"{shown}{lines}".encode()).lower()


def test_schemathesis_finds_no_server_error(start, postgres, tmp_path):
    gateway = start(key="operators", database_url=postgres.new_database())
    assert {"/v1/chat/completions", "/v1/feedback", "/admin/keys"} <= gateway.get("/openapi.json").json()[
        "paths"
    ].keys()
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{gateway.url}/openapi.json", "--seed=0"]
    command += ["--checks=not_a_server_error", "--max-examples=30", "--phases=coverage,fuzzing"]
    command += [f"--header={name}: {value}" for name, value in bearer("operators").items()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
