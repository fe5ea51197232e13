"""Hashes what a signed URL gives, in a thread.

Every byte of a push passes here. A blocking read into one buffer copies it once, where the event loop's
client copies it three times.
"""

import hashlib
import ssl
import threading
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from crossdock_model_registry.stores.interface import CHUNK

_TIMEOUT = 120


class Refused(Exception):
    def __init__(self, status: int, answer: bytes) -> None:
        self.status = status
        self.answer = answer


def sha256(url: str, size: int, stop: threading.Event, tls: ssl.SSLContext) -> str:
    """Of the first `size` bytes. An answer that breaks off is the network's fault, and raises."""
    parts, hasher, buffer = urlsplit(url), hashlib.sha256(), memoryview(bytearray(CHUNK))
    connect = partial(HTTPSConnection, context=tls) if parts.scheme == "https" else HTTPConnection
    with closing(connect(parts.netloc, timeout=_TIMEOUT)) as connection:
        headers = {"Range": f"bytes=0-{size - 1}"} if size else {}
        connection.request("GET", f"{parts.path}?{parts.query}", headers=headers)
        with connection.getresponse() as response:
            if response.status >= 300:
                raise Refused(response.status, response.read(CHUNK))
            if response.length is not None and response.length < size:
                raise Refused(416, b"")
            while size:
                if stop.is_set() or not (length := response.readinto(buffer[:size])):
                    raise ConnectionAbortedError("the answer broke off")
                hasher.update(buffer[:length])
                size -= length
    return hasher.hexdigest()
