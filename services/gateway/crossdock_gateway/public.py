"""The routes that need no token. They serve only what is in Crossdock's source."""

import json
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import JSONResponse, RedirectResponse

from crossdock._version import __version__
from crossdock_chassis.dependencies import OtherServices, provided
from crossdock_gateway.runner_archive import RunnerArchive
from crossdock_proto import openapi
from crossdock_proto.identity import Info
from crossdock_proto.routes import API, API_SERVICES

router = APIRouter(tags=["about"])

PATHS = frozenset(f"{API}/{name}" for name in ("info", "runner", "openapi.json", "docs"))

TheRunner = Annotated[RunnerArchive, provided(RunnerArchive)]


@dataclass(frozen=True)
class PublicAddress:
    url: str


@router.get(f"{API}/info")
async def get_info(runner: TheRunner, address: Annotated[PublicAddress, provided(PublicAddress)]) -> Info:
    return Info(version=__version__, runner=runner.digest, url=address.url)


@router.get(f"{API}/runner", response_class=Response)
async def get_runner(runner: TheRunner) -> Response:
    """The zipapp that executes a task on a node."""
    return Response(runner.content, media_type="application/zip", headers={"X-Content-SHA256": runner.digest})


@router.get(f"{API}/openapi.json", include_in_schema=False)
async def get_openapi(request: Request, peers: OtherServices) -> Response:
    others = [
        json.loads(await peers.call(service, "GET", "/openapi.json"))
        for service in API_SERVICES
        if service != "gateway"
    ]
    return JSONResponse(openapi.merge([request.app.openapi(), *others]))


@router.get(f"{API}/docs", include_in_schema=False)
async def get_docs() -> Response:
    return get_swagger_ui_html(
        openapi_url=f"{API}/openapi.json", title="Crossdock API", swagger_favicon_url="data:,"
    )


@router.get("/", include_in_schema=False)
async def get_root() -> Response:
    return RedirectResponse(f"{API}/docs")
