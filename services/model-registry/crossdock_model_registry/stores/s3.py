"""A store in an S3 bucket.

The `minio` client signs every request as a URL. Clients and the registry send those alike; the registry
does so with aiohttp, so that a slow transfer holds no thread. A signed URL is a credential: no error has one.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import aiohttp
from minio import Minio
from yarl import URL

from crossdock_chassis.dialing import Dialer
from crossdock_chassis.problems import Invalid, NotFound, Refusal, Unavailable
from crossdock_model_registry import places
from crossdock_model_registry.settings import RegistrySettings
from crossdock_model_registry.stores import read_back
from crossdock_model_registry.stores.interface import CHUNK
from crossdock_proto.files import Part

_URL_LIFE = timedelta(hours=1)
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=120)
_TRANSIENT = ("InternalError", "SlowDown", "RequestTimeout", "IncompleteBody")
_KEYS = "Ask the operator to check CROSSDOCK_S3_ACCESS_KEY, CROSSDOCK_S3_SECRET_KEY and CROSSDOCK_S3_REGION."
_REMEDIES = {
    "NoSuchBucket": "Check the bucket's name, or make the bucket.",
    "AccessDenied": "Choose another place, or ask the operator to let the registry's key read and write there.",
    "InvalidAccessKeyId": _KEYS,
    "SignatureDoesNotMatch": _KEYS,
}


class S3Server:
    """The one S3 service that the operator has named. With its region given, signing needs no request."""

    def __init__(self, settings: RegistrySettings) -> None:
        assert settings.s3_endpoint
        self.endpoint = settings.s3_endpoint
        self.signer = _signer(self.endpoint, settings)
        public = settings.s3_public_endpoint or self.endpoint
        self.public_signer = _signer(public, settings) if settings.s3_presign else None
        self.tls = Dialer(settings.ca_file).tls
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self.tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding"],
            read_bufsize=CHUNK,
        )
        self.hashers = ThreadPoolExecutor(thread_name_prefix="read-back")
        """Apart from the loop's own threads, which they would hold for minutes."""

    async def close(self) -> None:
        self.hashers.shutdown(wait=False, cancel_futures=True)
        await self.session.close()


def _signer(endpoint: str, settings: RegistrySettings) -> Minio:
    assert settings.s3_access_key
    assert settings.s3_secret_key
    return Minio(
        endpoint=urlsplit(endpoint).netloc,
        access_key=settings.s3_access_key.get_secret_value(),
        secret_key=settings.s3_secret_key.get_secret_value(),
        secure=endpoint.startswith("https:"),
        region=settings.s3_region,
    )


class S3Store:
    def __init__(self, server: S3Server, place: str) -> None:
        self._server = server
        self._place = place
        self._bucket, _, self._prefix = f"{place}/".removeprefix(places.S3).partition("/")

    async def put(self, key: str, content: bytes) -> None:
        await self._call("PUT", key, data=memoryview(content))

    async def size(self, key: str) -> int | None:
        with suppress(NotFound):
            async with self._request("HEAD", key) as response:
                return int(response.headers["Content-Length"])
        return None

    async def read(self, key: str, wanted: range) -> AsyncGenerator[bytes]:
        headers = {"Range": f"bytes={wanted.start}-{wanted.stop - 1}"} if wanted else {}
        async with self._request("GET", key, headers=headers) as response:
            if response.content_length not in (None, len(wanted)):
                raise NotFound(f"{self._place} holds only the start of those bytes")
            async for chunk in response.content.iter_chunked(CHUNK):
                yield chunk

    async def sha256(self, key: str, size: int) -> str:
        url, stop = self._sign(self._server.signer, "GET", key, None), threading.Event()
        try:
            hashing = self._server.hashers.submit(read_back.sha256, url, size, stop, self._server.tls)
            return await asyncio.wrap_future(hashing)
        except read_back.Refused as refused:
            raise self._refusal(refused.status, _parse(refused.answer)) from None
        except (OSError, HTTPException) as error:
            raise self._silence(error if isinstance(error, OSError) else type(error).__name__) from None
        finally:
            stop.set()

    async def delete(self, key: str) -> None:
        with suppress(NotFound):
            await self._call("DELETE", key)

    async def begin(self, key: str) -> str:
        return self._field(await self._document("POST", key, {"uploads": ""}), "UploadId")

    async def write_part(self, key: str, handle: str, part: Part, chunks: AsyncIterable[bytes]) -> None:
        query = {"uploadId": handle, "partNumber": str(part.number)}
        await self._call("PUT", key, query, data=chunks, headers={"Content-Length": str(part.size)})

    async def parts(self, key: str, handle: str) -> dict[int, int] | None:
        try:
            listed = await self._list_parts(key, handle)
        except NotFound:
            return None
        return {number: int(self._field(part, "Size")) for number, part in listed.items()}

    async def join(self, key: str, handle: str, count: int) -> None:
        listed = await self._list_parts(key, handle)
        order = ElementTree.Element(
            "CompleteMultipartUpload", xmlns="http://s3.amazonaws.com/doc/2006-03-01/"
        )
        for number in sorted(number for number in listed if number <= count):
            entry = ElementTree.SubElement(order, "Part")
            ElementTree.SubElement(entry, "PartNumber").text = str(number)
            ElementTree.SubElement(entry, "ETag").text = self._field(listed[number], "ETag")
        await self._document("POST", key, {"uploadId": handle}, data=ElementTree.tostring(order))

    async def discard(self, key: str, handle: str) -> None:
        with suppress(NotFound):
            await self._call("DELETE", key, {"uploadId": handle})

    def read_url(self, key: str) -> str | None:
        signer = self._server.public_signer
        return self._sign(signer, "GET", key, None) if signer else None

    def part_url(self, key: str, handle: str, number: int) -> str | None:
        signer = self._server.public_signer
        query = {"uploadId": handle, "partNumber": str(number)}
        return self._sign(signer, "PUT", key, query) if signer else None

    async def _list_parts(self, key: str, handle: str) -> dict[int, ElementTree.Element]:
        listed: dict[int, ElementTree.Element] = {}
        query = {"uploadId": handle}
        while True:
            page = await self._document("GET", key, query)
            listed |= {int(self._field(part, "PartNumber")): part for part in page.findall("{*}Part")}
            if page.findtext("{*}IsTruncated") != "true":
                return listed
            query["part-number-marker"] = self._field(page, "NextPartNumberMarker")

    def _sign(self, signer: Minio, method: str, key: str, query: dict[str, str] | None) -> str:
        try:
            return signer.get_presigned_url(
                method=method,
                bucket_name=self._bucket,
                object_name=self._prefix + key,
                expires=_URL_LIFE,
                extra_query_params=dict(query or {}),
            )
        except ValueError as error:
            raise Invalid(f"{self._place} cannot be used: {error}", _REMEDIES["NoSuchBucket"]) from None

    @asynccontextmanager
    async def _request(
        self, method: str, key: str, query: dict[str, str] | None = None, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        url = URL(self._sign(self._server.signer, method, key, query), encoded=True)
        try:
            async with self._server.session.request(
                method, url, allow_redirects=False, **options
            ) as response:
                if response.status >= 300:
                    raise self._refusal(response.status, _parse(await response.read()))
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._silence(getattr(error, "os_error", None) or type(error).__name__) from None

    def _silence(self, cause: object) -> Unavailable:
        return Unavailable(
            f"the S3 store at {self._server.endpoint} does not answer ({cause})",
            "Try again, or ask the operator to check the store and CROSSDOCK_S3_ENDPOINT.",
        )

    async def _call(
        self, method: str, key: str, query: dict[str, str] | None = None, **options: Any
    ) -> bytes:
        async with self._request(method, key, query, **options) as response:
            return await response.read()

    async def _document(
        self, method: str, key: str, query: dict[str, str], **options: Any
    ) -> ElementTree.Element:
        document = _parse(await self._call(method, key, query, **options))
        if document.tag.endswith("Error"):  # Joining parts answers 200 at once, and may fail afterwards.
            raise self._refusal(500, document)
        return document

    def _field(self, element: ElementTree.Element, name: str) -> str:
        if not (text := element.findtext(f"{{*}}{name}")):
            raise Unavailable(f"{self._server.endpoint} does not answer like an S3 store: it sent no {name}")
        return text

    def _refusal(self, status: int, error: ElementTree.Element) -> Refusal:
        code = error.findtext("{*}Code") or f"HTTP {status}"
        message = f"{self._place} refused the registry: {code}"
        if detail := error.findtext("{*}Message"):
            message += f" ({detail[:300]})"
        if code == "NoSuchUpload" or (status in (404, 416) and code != "NoSuchBucket"):
            return NotFound(message)
        if status >= 500 or status in (408, 429) or code in _TRANSIENT:
            return Unavailable(message, "Try again shortly.")
        return Invalid(message, _REMEDIES.get(code, "Ask the operator to check the CROSSDOCK_S3_* settings."))


def _parse(answer: bytes) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(answer.strip())
    except ElementTree.ParseError:
        return ElementTree.Element("Error")
