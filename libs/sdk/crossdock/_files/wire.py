"""One piece of a file over HTTP: straight to the store where that works, else through the gateway."""

from __future__ import annotations

import threading
import time
from typing import Any
from urllib.parse import urlsplit

from crossdock._api import Api, Record
from crossdock._transport import NETWORK_ERRORS
from crossdock.errors import CrossdockError

_PROBE_SECONDS = 2
_SHUN_SECONDS = 300
_BYTES = {"Content-Type": "application/octet-stream"}


class Shortcut:
    """Presigned addresses, for one transfer. A store that fails is left alone for a while."""

    def __init__(self, api: Api) -> None:
        self._transport = api.transport
        self._usable_from: dict[str, float] = {}
        self._probing = threading.Lock()

    def request(self, method: str, url: str | None, **options: Any) -> bytes | None:
        """The answer's body, or None if the gateway must be used."""
        if url is None or not self._usable(url):
            return None
        try:
            response = self._transport.request(method, url, **options)
            if response.status < 300:
                return response.data
        except NETWORK_ERRORS:
            pass
        self._shun(url)
        return None

    def _usable(self, url: str) -> bool:
        """A firewall that drops packets would cost each request its whole timeout, so one short one asks first."""
        host = urlsplit(url).netloc
        with self._probing:
            if host not in self._usable_from:
                self._usable_from[host] = float("-inf")
                try:
                    self._transport.request("HEAD", url, timeout=_PROBE_SECONDS)
                except NETWORK_ERRORS:
                    self._shun(url)
            return time.monotonic() >= self._usable_from[host]

    def _shun(self, url: str) -> None:
        self._usable_from[urlsplit(url).netloc] = time.monotonic() + _SHUN_SECONDS


def put_whole(api: Api, digest: str, content: bytes, target: Record) -> None:
    query = {"output_uri": target["output_uri"], "for_checkpoint": target.get("for_checkpoint")}
    api.request("PUT", "/files/{digest}", digest=digest, query=query, data=content, headers=_BYTES)


def put_part(api: Api, shortcut: Shortcut, upload_id: str, part: Record, content: bytes) -> None:
    if shortcut.request("PUT", part["url"], body=content, headers=_BYTES) is None:
        api.request(
            "PUT",
            "/files/uploads/{upload_id}/parts/{number}",
            upload_id=upload_id,
            number=part["number"],
            data=content,
            headers=_BYTES,
        )


def get_whole(api: Api, digest: str) -> bytes:
    return api.request("GET", "/files/{digest}", digest=digest).data


def get_range(api: Api, shortcut: Shortcut, location: Record, wanted: range) -> bytes:
    headers = {"Range": f"bytes={wanted.start}-{wanted.stop - 1}"}
    content = shortcut.request("GET", location["url"], headers=headers)
    if content is None or len(content) != len(wanted):
        content = api.request("GET", "/files/{digest}", digest=location["digest"], headers=headers).data
    if len(content) > len(wanted):
        raise CrossdockError(
            "more of a file came back than was asked for", "A proxy on the way must pass the Range header on."
        )
    return content
