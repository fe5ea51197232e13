"""A service's settings. Each comes from the variable CROSSDOCK_<NAME>."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, SecretStr, ValidationError

PREFIX = "CROSSDOCK_"


class BadSettings(Exception):
    """The service cannot start as it is set up."""


class Settings(BaseModel):
    nats_url: SecretStr
    database_url: SecretStr | None = None
    keys_dir: Path | None = None
    """Holds this service's SERVICE.key and every service's SERVICE.pub."""
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=1, le=65535)
    prometheus_port: int | None = Field(None, ge=1, le=65535)
    """Plain HTTP, with /metrics, /healthz and /readyz."""
    prometheus_host: str = "127.0.0.1"
    prometheus_token: SecretStr | None = None
    gateway_url: str | None = None
    scheduler_url: str | None = None
    metrics_ingest_url: str | None = None
    model_registry_url: str | None = None
    serving_manager_url: str | None = None
    inference_router_url: str | None = None
    pipeline_controller_url: str | None = None
    webhook_dispatcher_url: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    stop_delay: float = Field(0, ge=0, le=300)
    """For how many seconds after SIGTERM it still takes requests, while a load balancer notices."""
    event_delay: float = Field(0, ge=0)
    """For tests: hold every event and command back for this many seconds."""

    @classmethod
    def from_env(cls, environ: Mapping[str, str]) -> Self:
        given = {name: environ[variable(name)] for name in cls.model_fields if environ.get(variable(name))}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problems = (
                f"{variable(str(item['loc'][0]))}: {item['msg']}" if item["loc"] else item["msg"]
                for item in error.errors()
            )
            raise BadSettings("; ".join(problems)) from None


def variable(setting: str) -> str:
    return PREFIX + setting.upper().replace("-", "_")
