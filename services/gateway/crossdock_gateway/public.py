"""The routes that need no token. They serve nothing secret."""

import asyncio
import json
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from crossdock._version import __version__
from crossdock_chassis.dependencies import OtherServices, provided
from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Unavailable
from crossdock_gateway import pages, reference
from crossdock_gateway.runner_archive import RunnerArchive
from crossdock_proto import openapi
from crossdock_proto.identity import Info
from crossdock_proto.routes import API, API_SERVICES

router = APIRouter(tags=["about"])

PATHS = frozenset(f"{API}/{name}" for name in ("info", "runner", "openapi.json", "docs"))
OPEN_POSTS = frozenset(f"{API}/{name}" for name in ("sign-in", "sso/starts", "sso/returns", "logins"))
"""The steps of signing in, which make their own checks and their own entries in the audit log."""

_OPENAPI_PATIENCE = 10

TheRunner = Annotated[RunnerArchive, provided(RunnerArchive)]


@dataclass(frozen=True)
class PublicAddress:
    url: str
    authorities: str | None = None
    single_sign_on: str | None = None


@router.get(f"{API}/info")
async def get_info(runner: TheRunner, address: Annotated[PublicAddress, provided(PublicAddress)]) -> Info:
    return Info(
        version=__version__,
        runner=runner.digest,
        url=address.url,
        authorities=address.authorities,
        single_sign_on=address.single_sign_on,
    )


@router.get(f"{API}/runner", response_class=Response)
async def get_runner(runner: TheRunner) -> Response:
    """The zipapp that executes a task on a node."""
    return Response(runner.content, media_type="application/zip", headers={"X-Content-SHA256": runner.digest})


@router.get(f"{API}/openapi.json", include_in_schema=False)
async def get_openapi(request: Request, peers: OtherServices) -> Response:
    return JSONResponse(await _merged(request, peers))


async def _merged(request: Request, peers: Peers) -> openapi.Document:
    """A service that is down or not deployed is left out, and named in the description."""
    services = [service for service in API_SERVICES if service != "gateway"]
    others = await asyncio.gather(*(_openapi_of(peers, service) for service in services))
    merged = openapi.merge([request.app.openapi(), *filter(None, others)])
    if absent := [service for service, document in zip(services, others, strict=True) if document is None]:
        note = f"The routes of services that do not answer are left out: {', '.join(absent)}."
        merged["info"] = merged["info"] | {"description": note}
    return merged


async def _openapi_of(peers: Peers, service: str) -> openapi.Document | None:
    try:
        async with asyncio.timeout(_OPENAPI_PATIENCE):
            return dict(json.loads(await peers.call(service, "GET", "/openapi.json")))
    except (Unavailable, TimeoutError):
        return None


@router.get(f"{API}/docs", include_in_schema=False)
async def get_docs(request: Request, peers: OtherServices) -> Response:
    return pages.page(partial(reference.render, await _merged(request, peers)))
