"""Fixtures. CONVPOOL_DEVICE chooses the device under test, as it does for the service."""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from convpool import AsyncClient, Client
from support.gateway import Gateway
from support.inside import InsideServer
from support.kernels import Kernels
from support.ptx import EmulatedNvidia
from support.server import Server
from support.twins import connected

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with Client(server.url) as opened:
        yield opened


@pytest.fixture(scope="session")
def http(server):
    with httpx.Client(base_url=server.url, timeout=300) as opened:
        yield opened


@pytest.fixture(params=[Client, AsyncClient])
def connect(request):
    """Opens a client of each kind in turn, given Client's arguments. Both are called as Client is."""
    with ExitStack() as stack:
        yield lambda url, **options: stack.enter_context(connected(request.param, url, **options))


@pytest.fixture
def sdk(connect, server):
    return connect(server.url)


@pytest.fixture
def gateway(http):
    with Gateway(http) as running:
        yield running


@pytest.fixture
def start():
    """Starts a server inside this process, with the given settings."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(closing(InsideServer(**settings)))


@pytest.fixture
def background():
    with ThreadPoolExecutor(32) as threads:
        yield threads.submit


@pytest.fixture(scope="session")
def kernels():
    return EmulatedNvidia() if os.environ.get("CONVPOOL_TEST_EMULATE_NVIDIA") else Kernels()


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that each draws the same numbers however it is selected."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(scope="session")
def test_data():
    if "CONVPOOL_TEST_DATA" not in os.environ:
        pytest.skip("CONVPOOL_TEST_DATA does not name the folder of outside models, pictures and shapes")
    return Path(os.environ["CONVPOOL_TEST_DATA"])


@pytest.fixture(scope="session")
def published_models():
    if "CONVPOOL_TEST_MODELS" not in os.environ:
        pytest.skip("CONVPOOL_TEST_MODELS does not name the folder of MediaPipe's and RapidOCR's models")
    return Path(os.environ["CONVPOOL_TEST_MODELS"])
