"""A service's settings. Each comes from the variable CROSSDOCK_<NAME>, and a secret also from CROSSDOCK_<NAME>_FILE."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self, get_args
from urllib.parse import parse_qs, quote, urlsplit

from pydantic import BaseModel, Field, SecretStr, ValidationError, model_validator

PREFIX = "CROSSDOCK_"
_LONGEST_SECRET = 65536


class BadSettings(Exception):
    """The service cannot start as it is set up."""


class Settings(BaseModel):
    nats_url: SecretStr | None = None
    nats_password: SecretStr | None = None
    """For the user that `nats_url` names. Once validated, that URL holds it."""
    nats_replicas: int = Field(1, ge=1, le=5)
    """How many NATS servers keep the stream and its consumers."""
    database_url: SecretStr | None = None
    database_password: SecretStr | None = None
    """Once validated, `database_url` holds it, and `ca_file` too."""
    ca_file: Path | None = None
    """Private certificate authorities, as PEM."""
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None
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
    clearml_bridge_url: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    stop_delay: float = Field(0, ge=0, le=300)
    """For how many seconds after SIGTERM it still takes requests, while a load balancer notices."""
    event_delay: float = Field(0, ge=0)
    """For tests: hold every event and command back for this many seconds."""

    @model_validator(mode="after")
    def _join(self) -> Self:
        if (self.tls_cert_file is None) != (self.tls_key_file is None):
            raise ValueError("set both CROSSDOCK_TLS_CERT_FILE and CROSSDOCK_TLS_KEY_FILE, or neither")
        if self.nats_url and self.nats_password:
            urls = self.nats_url.get_secret_value().split(",")
            self.nats_url = SecretStr(
                ",".join(_with_password(url, self.nats_password, "nats") for url in urls)
            )
        if self.database_url:
            url = self.database_url.get_secret_value()
            url = _with_password(url, self.database_password, "database") if self.database_password else url
            self.database_url = SecretStr(_with_authority(url, self.ca_file) if self.ca_file else url)
        return self

    @classmethod
    def from_env(cls, environ: Mapping[str, str]) -> Self:
        given = {name: environ[variable(name)] for name in cls.model_fields if environ.get(variable(name))}
        for name, field in cls.model_fields.items():
            secret = SecretStr in (field.annotation, *get_args(field.annotation))
            if secret and (path := environ.get(f"{variable(name)}_FILE")):
                if name in given:
                    raise BadSettings(f"set {variable(name)} or {variable(name)}_FILE, not both")
                given[name] = _read_secret(f"{variable(name)}_FILE", path)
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


def _read_secret(name: str, path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_LONGEST_SECRET + 1)
    except OSError as error:  # Not the path, in case that it is the secret itself.
        raise BadSettings(f"{name}: the file cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise BadSettings(f"{name}: {path} is not text") from None
    if not text.strip() or len(text) > _LONGEST_SECRET:
        raise BadSettings(f"{name}: {path} must hold 1 to {_LONGEST_SECRET} characters")
    return text.strip()


def _with_password(url: str, password: SecretStr, server: str) -> str:
    scheme, _, rest = url.partition("://")
    login, at, place = rest.partition("@")
    if not (at and login) or "/" in login:
        raise ValueError(f"{variable(server)}_URL must name the user that {variable(server)}_PASSWORD is for")
    return f"{scheme}://{login.partition(':')[0]}:{quote(password.get_secret_value(), safe='')}@{place}"


def _with_authority(url: str, ca_file: Path) -> str:
    query = parse_qs(urlsplit(url).query)
    if "sslrootcert" in query or not query.get("sslmode", [""])[-1].startswith("verify-"):
        return url
    return f"{url}&sslrootcert={quote(str(ca_file.expanduser()))}"
