"""Every setting, each of which is both a flag and a CONVPOOL_* variable."""

import ipaddress
import platform
import re
import sys
from pathlib import Path
from typing import Annotated, Literal, Self

from platformdirs import user_cache_path
from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from .engine.planning.limits import Limits

_KEY = re.compile(r"[!-~]+")  # What a header can carry unchanged.
_ORIGIN = re.compile(r"([a-z][a-z\d+.-]*)://([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?/?", re.ASCII)
_USUAL_PORTS = {"http": ":80", "https": ":443"}


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(
        env_prefix="CONVPOOL_", env_ignore_empty=True, hide_input_in_errors=True, allow_inf_nan=False
    )

    # Not CONVPOOL_PORT, which Kubernetes sets in every pod for a Service called convpool.
    http_host: str = Field("127.0.0.1", description="Address to listen on.")
    http_port: int = Field(8000, ge=0, le=65535, description="Port to listen on; 0 takes a free one.")
    device: str = Field(
        "auto",
        description="auto (the best GPU, else a CPU), gpu, cpu, an index or part of a name. "
        "For several: all, or a list with commas.",
    )
    cache_dir: Path = Field(
        default_factory=lambda: user_cache_path("convpool"),
        description="Folder for compiled kernels and tuning results. Default: the user's cache folder.",
    )
    cuda_graphs: bool = Field(True, description="On NVIDIA's GPUs, replay each function as a CUDA graph.")
    models: Path | None = Field(None, description="Folder of ONNX and TFLite models to serve.")
    skip_bad_models: bool = Field(False, description="Start without the models that cannot be loaded.")
    max_model_sizes: int = Field(
        16, ge=1, description="Input sizes kept ready for each model with free sizes."
    )

    api_key: SecretStr | None = Field(None, description="Key that callers must send as a Bearer token.")
    api_key_file: Path | None = Field(None, description="File that holds the key.")
    allow_unauthenticated: bool = Field(False, description="Listen beyond loopback without a key.")
    allow_origin: Annotated[tuple[str, ...], NoDecode] = Field(
        (), description="Origin of web pages that may call the service, or *. Repeat it, or use commas."
    )
    allow_shared_memory: bool = Field(
        False, description="Let callers name segments of this machine's shared memory."
    )

    log_format: Literal["text", "json"] = Field("text", description="text, or json for an object a line.")
    log_requests: bool = Field(False, description="Log the requests that succeed too.")
    traces: bool = Field(
        False, description="Send OpenTelemetry traces to the collector at OTEL_EXPORTER_OTLP_ENDPOINT."
    )

    keep_alive_seconds: int = Field(75, ge=1, description="Time that an idle connection stays open.")
    stall_seconds: float = Field(
        30, gt=0, description="Time that an upload or a download may take without progress."
    )
    shutdown_seconds: float = Field(
        10, ge=0, le=86_400, description="Time that accepted requests have to finish after SIGTERM."
    )
    max_body_bytes: int = Field(2**28, ge=1, description="Bytes in a request's body.")
    max_json_bytes: int = Field(2**26, ge=1, description="Bytes of JSON in a request's body.")
    max_values: int = Field(
        2**21, ge=1, description="Values in a body or a JSON reply. A tensor's binary data is one."
    )
    max_picture_pixels: int = Field(
        2**26, ge=1, le=2**27, description="Pixels in a picture, checked before it is decoded."
    )
    max_decoders: int = Field(
        8, ge=0, description="Processes that decode pictures under load, up to one a core."
    )
    max_nesting: int = Field(32, ge=1, le=128, description="Levels of maps and lists in a body.")
    max_bytes_in_flight: int = Field(
        2**31, ge=1, description="Bytes of memory for the bodies and replies of all requests together."
    )

    @field_validator("allow_origin", mode="before")
    @classmethod
    def _read_origins(cls, given: str | list[str]) -> list[str]:
        text = given if isinstance(given, str) else ",".join(given)
        return [_as_browsers_send(origin) for origin in text.replace(",", " ").split()]

    @field_validator("allow_shared_memory")
    @classmethod
    def _check_platform(cls, allowed: bool) -> bool:
        if allowed and (sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64")):
            raise ValueError("shared memory needs Linux, on x86-64 or AArch64")
        return allowed

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if self.api_key is not None and self.api_key_file is not None:
            raise ValueError("Give --api-key or --api-key-file, not both.")
        return self

    def read_key(self) -> str | None:
        """Raises ValueError with a message that never holds the key."""
        if self.api_key_file is not None:
            try:
                key = self.api_key_file.read_text("utf-8-sig", errors="replace").strip()
            except OSError as error:
                raise ValueError(f"--api-key-file cannot be read: {error}") from None
        elif self.api_key is not None:
            key = self.api_key.get_secret_value().strip()
        else:
            return None
        if not _KEY.fullmatch(key):
            flag = "--api-key-file" if self.api_key_file else "--api-key"
            raise ValueError(f"{flag}: a key is one or more printable ASCII characters, with no spaces.")
        return key

    def check_exposure(self, host: str) -> None:
        """Raises ValueError if other machines could reach `host` and nothing would guard it."""
        if self.read_key() is None and not self.allow_unauthenticated and not _is_loopback(host):
            raise ValueError(
                f"Other machines can reach {host!r}, so it needs a key: give --api-key or --api-key-file "
                "(CONVPOOL_API_KEY, CONVPOOL_API_KEY_FILE). To serve anyone who can reach it, give "
                "--allow-unauthenticated (CONVPOOL_ALLOW_UNAUTHENTICATED=1)."
            )


def _as_browsers_send(origin: str) -> str:
    if origin == "*":
        return origin
    if not (parts := _ORIGIN.fullmatch(origin.lower())):
        raise ValueError("an origin is a scheme, a host and any port, such as https://example.com:8443")
    scheme, host, port = parts.groups("")
    return f"{scheme}://{host}{'' if port == _USUAL_PORTS.get(scheme) else port}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
