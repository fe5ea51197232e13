"""Serves the web UI's built files. Each is read when asked for, so a rebuild shows at once."""

import mimetypes
import re
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

BUILT = Path(__file__).with_name("static")

_NO_UI = Path(__file__).with_name("no_ui.html")
_NOT_OURS = re.compile(r"/(api|internal)(/|$)|/(healthz|readyz|openapi\.json)$")
_FILE = re.compile(r"(/[\w@+~-][\w@+~.-]{0,200}){1,8}", re.ASCII)
"""No part starts with a dot, so none leads out of the folder."""
_NONCE = "__CSP_NONCE__"
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; font-src 'self'; "
    "connect-src 'self'; img-src 'self' data: blob:; media-src 'self' data: blob:; frame-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_FRAME_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'self' 'unsafe-inline' 'unsafe-eval' blob:; "
    "style-src 'self' 'unsafe-inline'; font-src data:; img-src data: blob:; media-src data: blob:; "
    "worker-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
_FILE_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'"
_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".css": "text/css", ".woff2": "font/woff2"}
"""A machine's own table may lack these or have them wrong, and a browser then refuses the file."""
_ALWAYS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}


def page(render: Callable[[str], str]) -> Response:
    """With a fresh nonce, under the policy of the origin that keeps the proof."""
    nonce = secrets.token_urlsafe(18)
    headers = {
        "Content-Security-Policy": _PAGE_POLICY.format(nonce=nonce),
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
    return HTMLResponse(render(nonce), headers=_ALWAYS | headers)


class Pages:
    def __init__(self, api: ASGIApp, folder: Path) -> None:
        self._api = api
        self._folder = folder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _NOT_OURS.match(scope["path"]) or scope["method"] not in ("GET", "HEAD"):
            return await self._api(scope, receive, send)
        return await self._answer(scope["path"], Headers(scope=scope))(scope, receive, send)

    def _answer(self, path: str, asked: Headers) -> Response:
        file = self._folder / path.lstrip("/")
        if _FILE.fullmatch(path) and path != "/index.html" and file.is_file():
            return _file(file, path, asked)
        if path.startswith("/assets/"):
            return PlainTextResponse("There is no such file. Load the page again.", 404, _ALWAYS)
        try:
            return page(partial(_filled, self._folder / "index.html"))
        except (FileNotFoundError, NotADirectoryError):
            return page(partial(_filled, _NO_UI))


def _filled(template: Path, nonce: str) -> str:
    return template.read_text("utf-8").replace(_NONCE, nonce)


def _file(file: Path, path: str, asked: Headers) -> Response:
    media_type = _TYPES.get(file.suffix) or mimetypes.guess_type(file.name)[0] or "application/octet-stream"
    policy = _FRAME_POLICY if path == "/frame.html" else _FILE_POLICY
    headers = _ALWAYS | {
        "Content-Security-Policy": policy,
        "Cache-Control": "no-cache",
        "Vary": "Accept-Encoding",
    }
    if path.startswith("/assets/"):
        # Their names hold their hashes. The frame's origin is opaque, so it reads them as a stranger does.
        headers |= {
            "Cache-Control": "public, max-age=31536000, immutable",
            "Access-Control-Allow-Origin": "*",
        }
    packed = file.with_name(f"{file.name}.gz")
    if _takes_gzip(asked.get("accept-encoding", "")) and packed.is_file():
        file, headers = packed, headers | {"Content-Encoding": "gzip"}
    return FileResponse(file, headers=headers, media_type=media_type)


def _takes_gzip(accepted: str) -> bool:
    return any(
        re.fullmatch(r"gzip(;q=(1|0\.0*[1-9]).*)?", each) for each in accepted.replace(" ", "").split(",")
    )
