"""A server that closes idle connections, or answers before an upload has ended."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from convpool import AsyncClient, Client, Code, StatusError
from support.server import Server
from support.twins import connected

KEY = "secret"
KEEP_ALIVE = 1


class SlowUploads(httpx.HTTPTransport):
    """Keeps a request in progress for longer than the keep-alive time, on a device of any speed."""

    def handle_request(self, request):
        def slowly(body):
            yield body[:1]
            time.sleep(2 * KEEP_ALIVE)
            yield body[1:]

        if request.method == "POST":
            request = httpx.Request(
                "POST", request.url, headers=request.headers, content=slowly(request.read())
            )
        return super().handle_request(request)


def peak(client, side=2):
    return client.pool2d(np.full((side, side, 1), 7, np.float32), layout="NHWC", kind="max", size=2).max()


@pytest.fixture(scope="module")
def strict():
    with Server("--keep-alive-seconds", KEEP_ALIVE, "--api-key", KEY, "--max-body-bytes", 2**20) as server:
        yield server


def test_the_keep_alive_timer_costs_no_caller_an_error(strict):
    def call_as_the_timer_fires(kind, pause):
        with connected(kind, strict.url, api_key=KEY) as client:
            peak(client)
            time.sleep(pause)
            return peak(client)

    def call_across_the_timer():
        with Client(strict.url, api_key=KEY, retries=0, transport=SlowUploads()) as client:
            client.devices()
            return peak(client)

    pauses = KEEP_ALIVE + np.array([-0.004, -0.002, -0.001, 0, 0.001, 0.2])
    with ThreadPoolExecutor(16) as threads:
        calls = [threads.submit(call_across_the_timer)]
        calls += [
            threads.submit(call_as_the_timer_fires, kind, p) for kind in (Client, AsyncClient) for p in pauses
        ]
    assert {call.result() for call in calls} == {7}


@pytest.mark.parametrize(("key", "code"), [("wrong", Code.UNAUTHENTICATED), (KEY, Code.RESOURCE_EXHAUSTED)])
def test_an_early_refusal_of_a_large_upload_reaches_the_caller(connect, strict, key, code):
    client = connect(strict.url, api_key=key, retries=0)
    for side in (2048, 1024):  # The second meets whatever the first left of the connection.
        with pytest.raises(StatusError) as refusal:
            peak(client, side)
        assert refusal.value.status.code is code
