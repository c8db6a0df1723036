"""Metrics, traces and the doctor, on the running stack."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from mnemolog import Client
from mnemolog.infra.stack.ports import Claims
from tests.integration.harness import COMMAND


def scrape(url, key=None):
    text = httpx.get(f"{url}/metrics", headers={"Authorization": f"Bearer {key}"} if key else {}).text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(samples, name, **labels):
    return sum(
        s.value for s in samples if s.name == f"mnemolog_{name}" and labels.items() <= s.labels.items()
    )


def test_metrics_move_with_the_work_and_name_no_user(stack, user, eventually):
    ingest = f"http://127.0.0.1:{stack.state.parts['ingest'].port}"
    before = scrape(stack.url, stack.api_key) + scrape(ingest)
    with Client(stack.url, stack.api_key) as client:
        client.remember(user_id=user, key="colour", value="teal")
        client.remember(user_id=user, key="colour", value="red", expected_version=9)
        client.recall("colour", user_id=user)
        httpx.get(f"{stack.url}/v1/memories/{user}", headers={"Authorization": f"Bearer {stack.api_key}"})

    def moved():
        after = scrape(stack.url, stack.api_key) + scrape(ingest)
        for name, labels, by in [
            ("events_total", {"status": "conflict"}, 1),
            ("request_seconds_count", {"route": "/v1/events", "status": "200"}, 2),
            ("request_seconds_count", {"route": "/v1/memories/{id}", "status": "404"}, 1),
            ("recalls_total", {}, 1),
        ]:
            assert total(after, name, **labels) - total(before, name, **labels) == by, name
        assert total(after, "workers", processor="ingest") == 1
        assert total(after, "lag_records", processor="ingest") == 0
        return after

    after = eventually(moved)
    assert total(after, "table_bytes", table="memories") > 0 and total(after, "part_up", part="kafka") == 1
    assert user not in str(after)


def test_metrics_need_an_operators_key(stack):
    foreign = {"Authorization": f"Bearer {stack.key(tenant='metrics-other', role='admin')}"}
    assert httpx.get(f"{stack.url}/metrics").status_code == 401
    assert httpx.get(f"{stack.url}/metrics", headers=foreign).status_code == 403


def test_a_stopped_server_is_named_first(stack, eventually):
    with stack.stopped("valkey"):
        done, status, answer = (
            stack.cli("doctor", "--json", check=False),
            stack.cli("status", check=False),
            stack.status(),
        )
    first, *others = (each for each in json.loads(done.stdout)["findings"] if each["level"] == "fault")
    assert done.returncode == status.returncode == 1 and "valkey" in {each["part"] for each in others}
    assert (
        first["detail"].startswith("valkey is stopped")
        and "valkey is stopped" in status.stdout.splitlines()[0]
    )
    assert not answer["healthy"] and not answer["parts"]["valkey"]["healthy"] and answer["cause"]
    stack.await_health()
    eventually(lambda: "fault" not in stack.cli("doctor").stdout)


def test_the_doctor_says_how_to_start(stack, tmp_path):
    done = stack.cli("doctor", env={"MNEMOLOG_HOME": str(tmp_path)}, check=False)
    assert done.returncode == 1 and "mnemolog up" in done.stdout


@contextmanager
def collector():
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            spans.extend(s for r in sent.resource_spans for scope in r.scope_spans for s in scope.spans)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", spans
        server.shutdown()


def test_a_trace_follows_an_event_through_kafka(stack, user, eventually):
    port, trace = Claims().pick([]), os.urandom(16)
    headers = {"Authorization": f"Bearer {stack.api_key}", "traceparent": f"00-{trace.hex()}-{'1' * 16}-01"}
    body = {"events": [{"user_id": user, "text": "The traced kettle is blue"}], "wait": True, "timeout": 60}
    with collector() as (url, spans), stack.stopped("ingest"):
        env = stack.env | {"MNEMOLOG_MONITORING_OTLP_URL": url, "MNEMOLOG_SERVICE_PORT": str(port)}
        commands = (["serve"], ["worker", "ingest", "--instance", "ingest"])
        processes = [subprocess.Popen([*COMMAND, *command], env=env) for command in commands]
        try:
            with httpx.Client(transport=httpx.HTTPTransport(retries=8), timeout=90) as http:
                http.post(f"http://127.0.0.1:{port}/v1/events", json=body, headers=headers).raise_for_status()
            eventually(lambda: sum(span.trace_id == trace for span in spans) == 2)
        finally:
            for process in processes:
                process.terminate()
                process.wait()
    named = {span.name: span for span in spans if span.trace_id == trace}
    assert named["ingest"].parent_span_id == named["POST /v1/events"].span_id
    assert user not in str(spans) and "kettle" not in str(spans)
