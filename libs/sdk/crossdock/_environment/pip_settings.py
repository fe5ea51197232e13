"""Where packages come from. uv reads none of pip's settings, so they are read here and translated."""

from __future__ import annotations

import configparser
import os
import re
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from crossdock._environment.requirements import expanded
from crossdock.errors import Invalid

# A site's own authority is among the system's. A slim image has none, and then uv's built-in ones serve.
_AUTHORITIES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}
_LISTS = ("extra-index-url", "find-links", "trusted-host", "constraint", "no-binary", "only-binary")
_UV_NAMES = {
    "UV_INDEX_URL": "index-url",
    "UV_DEFAULT_INDEX": "index-url",
    "UV_EXTRA_INDEX_URL": "extra-index-url",
    "UV_FIND_LINKS": "find-links",
    "UV_CONSTRAINT": "constraint",
    "UV_INSECURE_HOST": "trusted-host",
}
_SINGLES = {
    "index-url": ["UV_DEFAULT_INDEX"],
    "cert": ["SSL_CERT_FILE"],
    "client-cert": ["SSL_CLIENT_CERT"],
    "proxy": ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"],
    "retries": ["UV_HTTP_RETRIES"],
}


@dataclass
class PipSettings:
    """By pip's own names."""

    values: dict[str, str] = field(default_factory=dict)
    lists: dict[str, list[str]] = field(default_factory=lambda: {name: [] for name in _LISTS})

    def is_on(self, name: str) -> bool:
        return self.values.get(name, "").lower() in ("1", "true", "yes", "on", "y", "t")

    def add(self, name: str, value: str, folder: Path) -> None:
        """Apply an option of a requirements file in `folder`."""
        value = expanded(value)
        if name == "find-links" and "://" not in value:
            value = str(folder / os.path.expanduser(value))
        if name in _LISTS:
            self.lists[name].append(value)
        else:
            self.values[name] = value or "true"

    def pages(self, project: str) -> list[str]:
        """Every page or folder that may list the project's files."""
        indexes = [
            *filter(None, [self.values.get("index-url") or _pips_default()]),
            *self.lists["extra-index-url"],
        ]
        indexes += [re.sub(r"^[\w-]+=", "", index) for index in os.environ.get("UV_INDEX", "").split()]
        pages = [] if self.is_on("no-index") else [f"{index.rstrip('/')}/{project}/" for index in indexes]
        return _present([*self.lists["find-links"], *pages])

    def uv_variables(self) -> dict[str, str]:
        """Addresses go to uv in variables: they may hold credentials, which a command line would show."""
        variables = {name: value for name, value in os.environ.items() if name not in _UV_NAMES}
        for setting, names in _SINGLES.items():
            if setting in self.values:
                variables.update(dict.fromkeys(names, self.values[setting]))
        if os.path.isdir(self.values.get("cert", "")):
            variables["SSL_CERT_DIR"] = variables.pop("SSL_CERT_FILE")
        if not {"SSL_CERT_FILE", "UV_NATIVE_TLS"} & variables.keys() and any(
            map(os.path.exists, _AUTHORITIES)
        ):
            variables.setdefault("UV_SYSTEM_CERTS", "1")
        if seconds := re.match(r"[1-9]\d*", self.values.get("timeout", "")):
            variables.setdefault("UV_HTTP_TIMEOUT", seconds[0])
        extra = _present(self.lists["extra-index-url"])
        if extra:
            # pip takes the best version on any index; uv alone would stop at the first that has the name.
            variables.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
        lists = {
            "UV_EXTRA_INDEX_URL": " ".join(extra),
            "UV_FIND_LINKS": ",".join(_present(self.lists["find-links"])),
            "UV_INSECURE_HOST": " ".join(self.lists["trusted-host"]),
        }
        return variables | {name: value for name, value in lists.items() if value}

    def uv_options(self) -> list[str]:
        options = ["--no-index"] if self.is_on("no-index") else []
        options += ["--prerelease=allow"] if self.is_on("pre") else []
        for name in ("no-binary", "only-binary"):
            options += [f"--{name}={item}" for value in self.lists[name] for item in value.split(",")]
        return options


def of_site() -> PipSettings:
    """As pip layers them: each file over the last, `[install]` over `[global]`, then variables."""
    parser = configparser.RawConfigParser(strict=False)
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _files():
        parser.clear()
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            # The parser's own message quotes the line, which may hold a password.
            raise Invalid(
                f"cannot read pip's settings in {path}", "Check them with `pip config list`."
            ) from None
        for section in filter(parser.has_section, sections):
            sections[section].update((_setting(name), value) for name, value in parser.items(section))
    values = sections["global"] | sections["install"]
    values |= {
        _setting(name[4:]): value for name, value in os.environ.items() if name[:4] == "PIP_" and value
    }
    values |= {name: os.environ[variable] for variable, name in _UV_NAMES.items() if os.environ.get(variable)}
    if os.environ.get("UV_FIND_LINKS"):
        values["find-links"] = values["find-links"].replace(",", " ")
    lists = {name: [os.path.expanduser(item) for item in values.pop(name, "").split()] for name in _LISTS}
    return PipSettings({name: os.path.expanduser(value) for name, value in values.items() if value}, lists)


def local_path(location: str) -> Path | None:
    if location.startswith("file:"):
        return Path(unquote(urlsplit(location).path))
    return None if "://" in location else Path(location)


def _present(locations: list[str]) -> list[str]:
    """pip passes over a folder that this node lacks, where uv would stop."""
    return [place for place in locations if (path := local_path(place)) is None or os.path.exists(path)]


def _setting(name: str) -> str:
    name = name.lower().replace("_", "-").removeprefix("--")
    return _ALIASES.get(name, name)


def _files() -> list[str]:
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    shared = [
        f"{folder}/pip/pip.conf" for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    ]
    shared.append("/etc/pip.conf")
    own = ["~/.pip/pip.conf", (os.environ.get("XDG_CONFIG_HOME") or "~/.config") + "/pip/pip.conf"]
    if sys.platform == "darwin":
        shared.append("/Library/Application Support/pip/pip.conf")
        own.append("~/Library/Application Support/pip/pip.conf")
    paths = [*shared, *([] if os.path.exists(named) else own), f"{sys.prefix}/pip.conf", named]
    return [os.path.expanduser(path) for path in paths if path]


@lru_cache(maxsize=1)
def _pips_default() -> str | None:
    """The index that this machine's pip takes when told of none. That pip may be only the wheel that Python bundles."""
    folders = (
        sysconfig.get_config_var("WHEEL_PKG_DIR"),
        Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"),
    )
    bundled = [
        [f"{wheel}/pip"] for folder in filter(None, folders) for wheel in Path(folder).glob("pip-*.whl")
    ]
    for pip in (["-m", "pip"], *bundled):
        # With -I, since the working directory may be a task's, with a `pip` of its own.
        command = [sys.executable, "-I", *pip, "download", "--isolated", "--help"]
        said = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"COLUMNS": "1000"}
        ).stdout
        if default := re.search(r"--index-url.*\(default (https://\S+)\)", said):
            return default[1]
    return None
