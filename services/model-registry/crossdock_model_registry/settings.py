"""The registry's settings."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from crossdock_chassis.settings import Settings
from crossdock_model_registry import places


def _origin(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/") or parts.username:
        raise ValueError("must be a scheme, a host and perhaps a port, such as https://s3.example.org")
    return f"{parts.scheme}://{parts.netloc}"


Origin = Annotated[str, AfterValidator(_origin)]


class RegistrySettings(Settings):
    data_dir: Path | None = None
    store: str | None = None
    """The default store: `s3://bucket/prefix` or a folder's absolute path. Unset, it lies in `data_dir`."""
    output_uris: list[str] | None = None
    """With commas between: the places under which an `output_uri` may lie, where `{team}` stands for the
    team's name, or `none`. Unset, it may be anywhere that the S3 keys can write."""
    s3_endpoint: Origin | None = None
    s3_public_endpoint: Origin | None = None
    """The store's address as nodes and laptops see it, if that differs."""
    s3_region: str = Field("us-east-1", pattern=r"^[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?$")
    s3_access_key: SecretStr | None = None
    s3_secret_key: SecretStr | None = None
    s3_presign: bool = True
    """False sends all bytes through the gateway."""
    upload_expiry: float = Field(24 * 3600, gt=0)
    """Seconds without progress after which an unfinished upload is removed."""
    gc_grace: float = Field(24 * 3600, ge=0, le=365 * 86400)
    """Seconds for which garbage collection leaves a file alone after a client has sent it or asked for it."""

    @field_validator("store")
    @classmethod
    def _place(cls, store: str | None) -> str | None:
        return store and places.of_setting(store)

    @field_validator("output_uris", mode="before")
    @classmethod
    def _patterns(cls, given: object) -> object:
        return places.patterns(given) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.store is None and self.data_dir is None:
            raise ValueError("set CROSSDOCK_DATA_DIR or CROSSDOCK_STORE, to say where files go")
        s3 = (self.s3_endpoint, self.s3_access_key, self.s3_secret_key)
        if (any(s3) or self.default_place.startswith(places.S3)) and not all(s3):
            raise ValueError(
                "S3 needs all of CROSSDOCK_S3_ENDPOINT, CROSSDOCK_S3_ACCESS_KEY and CROSSDOCK_S3_SECRET_KEY"
            )
        return self

    @property
    def default_place(self) -> str:
        return self.store or places.DATA_DIR
