"""Signed identities: Ed25519 JSON Web Tokens, checked by the signer's public key."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from crossdock_chassis.problems import Unauthenticated
from crossdock_chassis.settings import BadSettings
from crossdock_proto.identity import Identity

SHORT_LIFE = 300
"""Seconds, which must cover the difference between two services' clocks."""

_SIGNERS = {"user": "gateway", "launcher": "gateway", "attempt": "scheduler", "run": "pipeline-controller"}


def write_private(path: Path, content: str | bytes, *, keep_access: bool = False) -> None:
    """Replace a file at once with one that only its owner can read or, with `keep_access`, whoever could before."""
    staging = path.with_name(f".{path.name}.{os.getpid()}")
    with open(os.open(staging, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    if keep_access and path.exists():
        before = path.stat()
        staging.chmod(before.st_mode)
        with suppress(PermissionError):
            os.chown(staging, before.st_uid, before.st_gid)
    staging.replace(path)


def new_signing_key() -> str:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return Ed25519PrivateKey.generate().private_bytes(*form).decode()


def public_half(private: str, service: str) -> bytes:
    public = _signing_key(private.encode(), service).public_key()
    return public.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def _signing_key(pem: bytes, service: str) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError):
        if isinstance(key := serialization.load_pem_private_key(pem, None), Ed25519PrivateKey):
            return key
    raise BadSettings(f"{service}.key is not an Ed25519 key")


def create_keys(folder: Path, services: Iterable[str]) -> None:
    """For services that share a folder: a pair for each, and the keys that encrypt secrets and webhooks."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    for service in services:
        if not (folder / f"{service}.key").exists():
            private = new_signing_key()
            (folder / f"{service}.pub").write_bytes(public_half(private, service))
            write_private(folder / f"{service}.key", private)
    for name in ("secrets.key", "webhooks.key"):
        if not (folder / name).exists():
            write_private(folder / name, os.urandom(32).hex())


def read_key(folder: Path | None, name: str) -> bytes:
    remedy = "`crossdock credentials DIR` makes such a folder for each service"
    if folder is None:
        raise BadSettings(f"CROSSDOCK_KEYS_DIR is not set; {remedy}")
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise BadSettings(f"CROSSDOCK_KEYS_DIR: {error}; {remedy}") from None


class Keys:
    def __init__(self, folder: Path | None, service: str) -> None:
        self._service = service
        self._private = _signing_key(read_key(folder, f"{service}.key"), service)
        assert folder
        self._public = {path.stem: path.read_bytes() for path in folder.glob("*.pub")}
        self._sign = lru_cache(maxsize=16384)(self._sign_now)
        self._verify = lru_cache(maxsize=16384)(self._verify_now)

    def sign(self, identity: Identity, *, lasting: bool = False, only_for: str | None = None) -> str:
        """A token for the identity. A lasting one is the same each time, so it need not be stored.

        With `only_for`, every service but that one refuses it.
        """
        expiry = None if lasting else int(time.time()) // 60 * 60 + SHORT_LIFE
        return self._sign(identity.model_dump_json(exclude_defaults=True), expiry, only_for)

    def own_token(self) -> str:
        return self.sign(Identity(kind="service", name=self._service))

    def verify(self, token: str) -> Identity:
        identity, expiry = self._verify(token)
        if expiry is not None and expiry < time.time():
            raise Unauthenticated("the token has expired")
        return identity

    def _sign_now(self, identity: str, expiry: int | None, only_for: str | None) -> str:
        claims = Identity.read(identity).model_dump(mode="json", exclude_defaults=True)
        claims |= {"iss": self._service} | ({} if expiry is None else {"exp": expiry})
        claims |= {} if only_for is None else {"aud": only_for}
        return jwt.encode(claims, self._private, "EdDSA")

    def _verify_now(self, token: str) -> tuple[Identity, int | None]:
        try:
            identity = Identity.read(jwt.decode(token, options={"verify_signature": False}))
            # The claims name their one lawful signer: a service can speak only for itself.
            signer = _SIGNERS.get(identity.kind, identity.name)
            claims = jwt.decode(
                token, self._public[signer], ["EdDSA"], options={"verify_exp": False, "verify_aud": False}
            )
        except (jwt.PyJWTError, ValueError, KeyError):
            raise Unauthenticated(
                "the token is not valid", "Get one with `crossdock token create`."
            ) from None
        if claims.get("aud", self._service) != self._service:
            raise Unauthenticated(f"the token is only for {claims['aud']}")
        return identity, claims.get("exp")
