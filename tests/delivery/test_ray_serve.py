"""What can be checked without a cluster. `python -m benchmarks.failover` runs one."""

import asyncio
import importlib
from importlib.resources import files

import pytest

schema = pytest.importorskip("ray.serve.schema", reason="needs the ray extra")
yaml = importlib.import_module("yaml")
ray_serve = importlib.import_module("convpool_server.ray_serve")


def test_the_config_file_names_the_deployment():
    text = files("convpool_server").joinpath("ray_serve.yaml").read_text()
    [application] = schema.ServeDeploySchema.model_validate(yaml.safe_load(text)).applications
    assert application.import_path == f"{ray_serve.__name__}:app"
    assert [deployment.name for deployment in application.deployments] == [ray_serve.Convpool.__name__]


def test_a_replica_needs_a_key():
    with pytest.raises(ValueError, match=r"CONVPOOL_API_KEY.*CONVPOOL_ALLOW_UNAUTHENTICATED"):
        ray_serve.replica_app()


def test_a_replica_that_lost_its_device_is_unhealthy(monkeypatch):
    monkeypatch.setenv("CONVPOOL_API_KEY", "secret")
    replica = ray_serve.Convpool()
    replica.app = ray_serve.replica_app()

    async def lose_the_device():
        async with replica.app.router.lifespan_context(replica.app):
            replica.check_health()
            replica.app.state.engine.failure = "a device was lost"
            with pytest.raises(RuntimeError, match="a device was lost"):
                replica.check_health()

    asyncio.run(lose_the_device())
