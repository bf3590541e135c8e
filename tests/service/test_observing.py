"""Metrics and logs."""

import json
import logging
import re

import httpx
import pytest

from convpool_server.logs import _Formatter
from support.inside import wait_until
from support.scrape import scrape
from support.server import Server
from support.wire import POOL, assert_serves, pooling

HOSTILE = "x%0A2030-01-01 INFO forged%1B[2J"


def test_metrics_count_requests_stages_and_the_pool(start):
    server = start()
    for _ in range(3):
        assert_serves(server.http)
    server.http.post(POOL, json={})
    server.http.get("/healthz")
    samples = scrape(server.url)
    requests = {key[1:]: value for key, value in samples.items() if key[0] == "requests_total"}
    assert requests == {("OK", "pool2d"): 3, ("INVALID_ARGUMENT", "pool2d"): 1}
    for stage in ("decode", "configure", "queue", "run", "encode"):
        assert samples["stage_seconds_count", stage] == samples["stage_seconds_bucket", "+Inf", stage] == 3
        assert samples["stage_seconds_sum", stage] > 0
    assert (samples["pool_hits_total"], samples["pool_misses_total"], samples["pool_functions"]) == (2, 1, 1)


def test_a_callers_text_never_becomes_a_label(start):
    server = start()
    for path in ("/v1/ops/mine", "/mine", "/v1/functions/mine/run", "/v2/models/mine/infer"):
        server.http.post(path, json={"inputs": [] if "v2" in path else {}}, headers={"x-request-id": "mine"})
    server.http.post("/v1/functions", json={"op": "mine", "inputs": {}})
    assert "mine" not in server.http.get("/metrics").text
    assert server.metric("requests_total", "NOT_FOUND", "none") == 5


def test_a_request_id_is_echoed_or_else_made(http):
    def answered(**headers):
        return http.get("/healthz", headers=headers).headers["x-request-id"]

    assert answered(**{"x-request-id": "job-7"}) == "job-7"
    made = [
        answered(),
        answered(),
        *(answered(**{"x-request-id": bad}) for bad in ("a b", "x" * 200, b"\xff")),
    ]
    assert len(set(made)) == 5
    assert all(re.fullmatch(r"[0-9a-f]{8}-\d+", id) for id in made)


@pytest.mark.parametrize("path", ["/v1/ops", "/v2", "/docs", "/metrics", "/nothing", POOL])
def test_every_kind_of_reply_has_its_request_id_once(http, path):
    for method in ("GET", "POST"):
        response = http.request(method, path, json=pooling(), headers={"x-request-id": "job-7"})
        assert response.headers.get_list("x-request-id") == ["job-7"]


def test_only_refusals_are_logged_by_default(start, caplog):
    caplog.set_level(logging.INFO, "convpool.requests")
    server = start()
    assert_serves(server.http)
    server.http.get("/nothing")
    server.http.get("/healthz")
    logged = [record.fields["code"] for record in caplog.records if record.name == "convpool.requests"]
    assert logged == ["NOT_FOUND"]


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_log_has_one_line_for_an_event_and_never_the_key(log_format):
    with Server("--log-format", log_format, "--log-requests", "--api-key", "s3cret") as server:
        with httpx.Client(
            base_url=server.url, headers={"authorization": "Bearer s3cret"}, timeout=120
        ) as http:
            http.post(POOL, json=pooling(), headers={"x-request-id": "job-7"})
            http.get(f"/{HOSTILE}?key=s3cret")
            http.post(POOL, json={"a\nforged": 1})
            http.get("/v1/ops", headers={"authorization": "Bearer s3cret2"})
        wait_until(lambda: "UNAUTHENTICATED" in server.log)
        log = server.log
    assert "s3cret" not in log
    assert "\x1b" not in log
    assert sum("forged" in line for line in log.splitlines()) == 2
    assert not re.search("^(forged|2030)", log, re.MULTILINE)
    [line] = [line for line in log.splitlines() if "job-7" in line]
    fields = json.loads(line) if log_format == "json" else dict(re.findall(r"(\w+)=(\S+)", line))
    assert fields.items() >= {"request_id": "job-7", "path": POOL, "op": "pool2d", "code": "OK"}.items()


def test_a_librarys_message_stays_on_one_line():
    record = logging.makeLogRecord({"levelname": "WARNING", "msg": "first\n  second\x1b[2J\n"})
    assert _Formatter(as_json=False).format(record).endswith(r' WARNING "first\n  second\u001b[2J"')
