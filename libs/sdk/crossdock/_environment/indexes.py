"""Reading a package index without uv: to fetch uv itself, and to see which builds of torch there are."""

from __future__ import annotations

import base64
import hashlib
import http.client
import netrc
import os
import re
import ssl
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from crossdock._environment import machine
from crossdock._environment.pip_settings import PipSettings, local_path
from crossdock._environment.requirements import canonical, redacted

SIZE_LIMIT = 256 * 1024**2
_THIS_PYTHON = "{}.{}".format(*sys.version_info)
_WHEEL = re.compile(r"([^-]+)-(\d+(?:\.\d+)*)(?:\+([\w.]+))?(?:-\d[^-]*)?-([^-]+)-([^-]+)-([^-]+)\.whl")
_OLD_TAGS = {
    "manylinux1": "manylinux_2_5",
    "manylinux2010": "manylinux_2_12",
    "manylinux2014": "manylinux_2_17",
}


class Wheel(NamedTuple):
    release: tuple[int, ...]
    build: str
    """The `cpu` of `2.7.1+cpu`."""
    url: str
    page: str

    @property
    def version(self) -> str:
        return ".".join(map(str, self.release)) + (f"+{self.build}" if self.build else "")


class _Links(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.found: list[str] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "a" and "data-yanked" not in attributes and (link := attributes.get("href")):
            self.found.append(link)


def wheels(
    project: str,
    pages: list[str],
    settings: PipSettings,
    log: Callable[[str], None],
    timeout: float = 30,
    python: str = _THIS_PYTHON,
) -> list[Wheel]:
    """The final releases that suit this machine, newest first. A page that cannot be read lists none."""
    found = []
    for page in pages:
        try:
            links = _links(page, settings, timeout)
        except OSError as error:
            if not (isinstance(error, urllib.error.HTTPError) and error.code == 404):
                log(redacted(f"Cannot read {page}: {error}"))
            continue
        for url in links:
            match = _WHEEL.fullmatch(unquote(urlsplit(url).path.rpartition("/")[2]))
            if match and canonical(match[1]) == project and _suits(python, *match.group(4, 5, 6)):
                found.append(Wheel(tuple(map(int, match[2].split("."))), match[3] or "", url, page))
    return sorted(found, key=lambda wheel: wheel.release, reverse=True)


def download(wheel: Wheel, settings: PipSettings) -> bytes:
    path = local_path(wheel.url)
    content = path.read_bytes() if path else _get(wheel.url, wheel.page, settings, 60)[0]
    algorithm, _, digest = urlsplit(wheel.url).fragment.partition("=")
    if algorithm in hashlib.algorithms_guaranteed and hashlib.new(algorithm, content).hexdigest() != digest:
        raise OSError("the file does not have the digest that the index lists")
    return content


def _links(page: str, settings: PipSettings, timeout: float) -> list[str]:
    path = local_path(page)
    if path is None:
        content, base = _get(page, page, settings, timeout)
        return [urljoin(base, link) for link in _Links(content.decode(errors="replace")).found]
    path = path.absolute()
    files = list(path.iterdir()) if path.is_dir() else [path]
    links = [file.as_uri() for file in files]
    for file in files:
        if file.suffix == ".html":
            links += [
                urljoin(file.as_uri(), link) for link in _Links(file.read_text("utf-8", "replace")).found
            ]
    return links


def _get(url: str, page: str, settings: PipSettings, timeout: float) -> tuple[bytes, str]:
    """The content and its final address. The credentials of `page` go to its own host only."""
    request = urllib.request.Request(
        re.sub(r"//[^/]*@", "//", url, count=1), headers={"Accept": "text/html, */*"}
    )
    same_host = urlsplit(redacted(url))[:2] == urlsplit(redacted(page))[:2]
    if login := _login(page if same_host else url):
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(login.encode()).decode())
    proxy = settings.values.get("proxy")
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else None),
        urllib.request.HTTPSHandler(context=_tls(request.host, settings)),
    )
    try:
        with opener.open(request, timeout=timeout) as response:
            content = response.read(SIZE_LIMIT + 1)
            if len(content) > SIZE_LIMIT:
                raise OSError("the answer is over 256 MiB")
            return content, response.url
    except (http.client.HTTPException, ValueError) as error:
        raise OSError(str(error)) from error


def _login(url: str) -> str | None:
    parts = urlsplit(url)
    if parts.username:
        return f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    with suppress(OSError, netrc.NetrcParseError):
        if entry := netrc.netrc(os.environ.get("NETRC")).authenticators(parts.hostname or ""):
            return f"{entry[0]}:{entry[2]}"
    return None


def _tls(host: str, settings: PipSettings) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if authority := settings.values.get("cert"):
        context.load_verify_locations(*((None, authority) if os.path.isdir(authority) else (authority,)))
    if certificate := settings.values.get("client-cert"):
        context.load_cert_chain(certificate)
    if {host, host.rpartition(":")[0]} & set(settings.lists["trusted-host"]):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _suits(python: str, pythons: str, abi: str, platforms: str) -> bool:
    this = "cp" + python.replace(".", "")
    python_suits = abi == "abi3" or bool({"py3", this} & set(pythons.split(".")))
    return python_suits and any(map(_runs_here, platforms.split(".")))


def _runs_here(tag: str) -> bool:
    if tag == "any":
        return True
    system = tag.removesuffix("_" + machine.architecture())
    if system == tag or system.startswith("macosx") != (sys.platform == "darwin"):
        return False
    if needed := re.fullmatch(r"manylinux_(\d+)_(\d+)", _OLD_TAGS.get(system, system)):
        return (machine.glibc() or (0, 0)) >= (int(needed[1]), int(needed[2]))
    return system.startswith(("macosx", "linux")) or (system.startswith("musllinux") and not machine.glibc())
