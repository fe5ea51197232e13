"""An installation's keys, passwords and certificates: one flat folder for each part, with only what it may have."""

import base64
import hashlib
import hmac
import ipaddress
import json
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from crossdock_chassis import bus_rights, certificates, keys
from crossdock_chassis.certificates import Authority
from crossdock_chassis.database import schema_of
from crossdock_chassis.settings import BadSettings
from crossdock_proto.identity import TOKEN_PREFIX

DATABASE = "crossdock"
RENEW_WITHIN = timedelta(days=90)
_SERVERS = ("nats", "postgres", "s3", "grafana")
_PUBLIC = ("gateway", "inference-router", "s3", "grafana")
_HOST = re.compile(r"(\*\.)?([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_SENDER = "[a-z0-9-]{1,40}"
_SCRAM_ROUNDS = 4096


class Credentials:
    """Makes what is missing and keeps what is there. What follows from other files is kept in step with them."""

    def __init__(self, root: Path, services: Sequence[str]) -> None:
        self.written: list[Path] = []
        self.endings: dict[str, datetime] = {}
        """By part: when its certificate expires."""
        self._root = root
        self._services = services

    def make(
        self,
        domains: Sequence[str] = (),
        public_names: Sequence[str] = (),
        renew: bool = False,
        senders: Sequence[str] = (),
    ) -> None:
        domains = [_checked(each, "--domain", "crossdock.svc", suffix=True) for each in domains]
        public_names = [_checked(each, "--public-name", "crossdock.example.org") for each in public_names]
        for name in senders:
            if not re.fullmatch(_SENDER, name):
                raise BadSettings(f'--sender: "{name}" is not 1 to 40 small letters, digits and hyphens')
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            issuer = self._issuer()
            for part in (*self._services, *_SERVERS):
                self._certify(part, _names(part, domains, public_names), issuer, renew)
            self._signing_keys()
            self._nats(senders)
            self._postgres()
            self._others()
        except OSError as error:
            raise BadSettings(f"cannot use {error.filename or self._root}: {error.strerror}") from None

    def summary(self) -> str:
        parts = sorted({path.parent.name for path in self.written})
        part, ends = min(self.endings.items(), key=lambda each: each[1])
        if "authority" in parts:
            done = f"Made a folder for each part in {self._root}. Give each its own, and `authority` to none."
        else:
            done = (
                f"Changed in {self._root}: {', '.join(parts)}." if parts else f"{self._root} is up to date."
            )
        return (
            f"{done}\nThe first certificate to expire is {part}/tls.crt, on {ends:%Y-%m-%d}. "
            f"In their last {RENEW_WITHIN.days} days, this command renews those that it made."
        )

    def _issuer(self) -> x509.Certificate:
        if not (self._root / "authority/ca.crt").exists():
            if known := next(self._root.glob("*/ca.crt"), None):
                raise BadSettings(
                    f"{self._root / 'authority/ca.crt'} is missing, and a new authority would shut out whoever "
                    f"trusts the present one; copy it back from {known}"
                )
            authority = Authority.create()
            self._write("authority/ca.key", certificates.key_as_pem(authority.key))
            self._write("authority/ca.crt", authority.certificate.public_bytes(serialization.Encoding.PEM))
        return read_certificate(self._root / "authority/ca.crt")

    def _certify(self, part: str, names: list[str], issuer: x509.Certificate, renew: bool) -> None:
        self._write(f"{part}/ca.crt", (self._root / "authority/ca.crt").read_bytes())
        path = self._root / part / "tls.crt"
        if path.exists() and path.with_suffix(".key").exists():
            present = read_certificate(path)
            self.endings[part], named = present.not_valid_after_utc, certificates.names_in(present)
            due = renew or self.endings[part] - datetime.now(UTC) < RENEW_WITHIN or set(names) - set(named)
            if not due or not certificates.issued_by(present, issuer):
                return
            names = [*named, *names]
        authority = Authority(issuer, _read_key(self._root / "authority/ca.key"))
        if authority.key.public_key() != issuer.public_key():
            raise BadSettings("authority/ca.key is not the key of the first certificate in authority/ca.crt")
        if issuer.not_valid_after_utc < datetime.now(UTC):
            raise BadSettings(f"authority/ca.crt expired on {issuer.not_valid_after_utc:%Y-%m-%d}")
        # The key stays, so that a server that reads the two files during a renewal finds a pair.
        self._keep(f"{part}/tls.key", lambda: certificates.key_as_pem(certificates.new_key()).decode())
        key = _read_key(path.with_suffix(".key"))
        # Only NATS servers dial with a certificate, so no other part can pass for one in their cluster.
        self._write(
            f"{part}/tls.crt", authority.issue(part, key, [*dict.fromkeys(names)], client=part == "nats")
        )
        self.endings[part] = read_certificate(path).not_valid_after_utc

    def _signing_keys(self) -> None:
        for service in self._services:
            private = self._keep(f"{service}/{service}.key", keys.new_signing_key)
            for reader in self._services:
                self._write(f"{reader}/{service}.pub", keys.public_half(private, service))

    def _nats(self, senders: Sequence[str]) -> None:
        def password_of(user: str) -> str:
            own = f"{user}/nats.password" if user in bus_rights.SERVICES else f"nats/{user}.password"
            return self._keep(own, _password)

        kept = re.compile(rf"{bus_rights.SENDER}({_SENDER})\.password").fullmatch
        earlier = [found[1] for path in (self._root / "nats").iterdir() if (found := kept(path.name))]
        accounts = json.dumps(bus_rights.accounts(password_of, sorted({*earlier, *senders})), indent=2)
        self._write("nats/users.conf", f"accounts: {accounts}\n".encode())

    def _postgres(self) -> None:
        self._keep("postgres/superuser.password", _password)
        owners = [service for service, rights in bus_rights.SERVICES.items() if rights.outbox]
        roles = {schema_of(each): self._keep(f"{each}/database.password", _password) for each in owners}
        self._write("postgres/init.sql", _init_sql(roles).encode())

    def _others(self) -> None:
        self._keep("gateway/secrets.key", _password)
        self._keep("gateway/operator.token", lambda: TOKEN_PREFIX + _password())
        self._keep("webhook-dispatcher/webhooks.key", _password)
        self._keep("grafana/admin.password", _password)
        self._keep("s3/rpc.secret", _password)
        # In the shape that Garage demands. Other servers take any.
        access = self._keep("s3/s3.access-key", lambda: f"GK{secrets.token_hex(12)}")
        secret = self._keep("s3/s3.secret-key", _password)
        self._keep("model-registry/s3.access-key", lambda: access)
        self._keep("model-registry/s3.secret-key", lambda: secret)

    def _keep(self, name: str, make: Callable[[], str]) -> str:
        path = self._root / name
        if not path.exists():
            self._write(name, make().encode())
        if not (text := path.read_text(errors="replace").strip()):
            raise BadSettings(f"{path} is empty; remove it to have a new one made")
        return text

    def _write(self, name: str, content: bytes) -> None:
        path = self._root / name
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            keys.write_private(path, content, keep_access=True)
            self.written.append(path)


def read_certificate(path: Path) -> x509.Certificate:
    """The first in the file."""
    try:
        return x509.load_pem_x509_certificates(path.read_bytes())[0]
    except ValueError:
        raise BadSettings(f"{path} does not hold a certificate in PEM form") from None


def _read_key(path: Path) -> certificates.PrivateKey:
    with suppress(ValueError, TypeError):
        key = serialization.load_pem_private_key(path.read_bytes(), None)
        if isinstance(key, certificates.PrivateKey):
            return key
    raise BadSettings(f"{path} does not hold an RSA or EC key in PEM form, with no passphrase")


def _password() -> str:
    return secrets.token_hex(32)


def _checked(name: str, option: str, example: str, *, suffix: bool = False) -> str:
    with suppress(ValueError):
        if not suffix:
            return str(ipaddress.ip_address(name))
    if len(name) > 200 or not _HOST.fullmatch(name.lower()) or (suffix and name.startswith("*")):
        raise BadSettings(f'{option}: "{name}" is not a name like {example}, in ASCII with no scheme or port')
    return name.lower()


def _names(part: str, domains: Sequence[str], public_names: Sequence[str]) -> list[str]:
    qualified = [f"{part}.{domain}" for domain in domains]
    members = [f"*.{each}" for each in qualified] if part == "nats" else []
    return [part, *qualified, *members, "localhost", "127.0.0.1", *(public_names if part in _PUBLIC else ())]


def _init_sql(passwords: Mapping[str, str]) -> str:
    def unless(catalogue: str, column: str, name: str, statement: str) -> str:
        return f"SELECT '{statement}' WHERE NOT EXISTS (SELECT FROM {catalogue} WHERE {column} = '{name}') \\gexec"

    lines = [
        "-- Written by `crossdock credentials`. Run it with psql as a superuser. It is safe to run again.",
        "\\set ON_ERROR_STOP on",
        unless("pg_database", "datname", DATABASE, f"CREATE DATABASE {DATABASE}"),
        f"\\connect {DATABASE}",
        f"REVOKE ALL ON DATABASE {DATABASE} FROM PUBLIC;",
        "REVOKE ALL ON SCHEMA public FROM PUBLIC;",
    ]
    for role, password in passwords.items():
        lines += [
            "",
            unless("pg_roles", "rolname", role, f"CREATE ROLE {role}"),
            f"ALTER ROLE {role} LOGIN PASSWORD '{_verifier(role, password)}';",
            f"GRANT CONNECT, TEMPORARY ON DATABASE {DATABASE} TO {role};",
            f"CREATE SCHEMA IF NOT EXISTS {role} AUTHORIZATION {role};",
        ]
    return "\n".join(lines) + "\n"


def _verifier(role: str, password: str) -> str:
    """What Postgres stores (RFC 5803), so that no password reaches its log. It is the same each time."""
    salt = hmac.digest(password.encode(), role.encode(), "sha256")[:16]
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, _SCRAM_ROUNDS)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = salt, stored, hmac.digest(salted, b"Server Key", "sha256")
    return "SCRAM-SHA-256${}:{}${}:{}".format(
        _SCRAM_ROUNDS, *(base64.b64encode(each).decode() for each in parts)
    )
