"""What a browser's headers say: which page sent the request, and with which cookies. Pure."""

import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from crossdock_chassis.problems import Forbidden

_NAME = "crossdock-sign-in-"
_SECURE = "__Host-"
_COOKIE = re.compile(rf"(?:^|;)\s*((?:{_SECURE})?{_NAME}\d+)=([\w-]+)", re.ASCII)
_ORIGIN = re.compile(r"(https?)://(\[[0-9a-f:.]+\]|[^\s:/@\[\]]+)(?::(\d{1,5}))?", re.ASCII)
_PORTS = {"http": "80", "https": "443"}


def _parts(origin: str) -> tuple[str, str, str] | None:
    """Its scheme, host and port."""
    found = _ORIGIN.fullmatch(origin.lower())
    return (found[1], found[2], found[3] or _PORTS[found[1]]) if found else None


def _public_origin(public_url: str) -> str:
    public = urlsplit(public_url)
    return f"{public.scheme}://{public.netloc}"


def require_own_page(headers: Headers, public_url: str) -> None:
    """SameSite is not enough: another port, and a workbench's host, are of the same site.

    The browser's own verdict holds whatever name, tunnel or proxy it came by. It gives none over plain HTTP
    beyond loopback; there Origin must be the Host, or the public address if a proxy has rewritten that.
    """
    if (site := headers.get("sec-fetch-site")) is not None:
        own = site in ("same-origin", "none")
    elif (origin := headers.get("origin")) is not None:
        asked = f"{origin.partition(':')[0]}://{headers.get('host', '')}"
        public = _parts(_public_origin(public_url))
        sender = _parts(origin)
        # The Host does not say whether TLS was used, and an http page must not pass for its https twin.
        downgraded = public and public[0] == "https" and sender == ("http", public[1], "80")
        own = sender is not None and sender in (public, _parts(asked)) and not downgraded
    else:
        own = True
    if not own:
        raise Forbidden(
            "the request comes from another site's page",
            f"Open {public_url}. Behind a proxy, the gateway's CROSSDOCK_PUBLIC_URL must be the address that you use.",
        )


def cookie_name(headers: Headers, public_url: str) -> str:
    """Cookies ignore ports, so the name has the page's: two installations on one host keep a cookie each."""
    parts = _parts(headers.get("origin", "")) or _parts(_public_origin(public_url))
    scheme, _, port = parts or ("http", "", "80")
    return f"{_SECURE if scheme == 'https' else ''}{_NAME}{port}"


def set_cookie(name: str, value: str, seconds: int) -> str:
    secure = "; Secure" if name.startswith(_SECURE) else ""
    return f"{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"


def cookies_in(headers: Headers) -> list[tuple[str, str]]:
    """Every sign-in's name and value. Some may be another installation's, or planted; the proof picks ours."""
    return _COOKIE.findall("; ".join(headers.getlist("cookie")))
