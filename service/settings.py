"""Every setting, each of which is both a flag and a CONVPOOL_* variable."""

from pathlib import Path

from platformdirs import user_cache_path
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from .engine.limits import Limits


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="CONVPOOL_", env_ignore_empty=True)

    # Not CONVPOOL_PORT, which Kubernetes sets in every pod for a Service called convpool.
    http_host: str = Field("127.0.0.1", description="Address to listen on.")
    http_port: int = Field(8000, ge=0, le=65535, description="Port to listen on; 0 takes a free one.")
    device: str = Field(
        "auto", description="auto (the best GPU, else a CPU), gpu, cpu, an index or part of a name."
    )
    cache_dir: Path = Field(
        default_factory=lambda: user_cache_path("convpool"),
        description="Folder for compiled kernels and tuning results. Default: the user's cache folder.",
    )
    models: Path | None = Field(None, description="Folder of ONNX and TFLite files to load at start.")
    max_body_bytes: int = Field(2**28, ge=1, description="Bytes in a request's body.")
