"""HTTP in: the catalogue of engines."""

from fastapi import APIRouter

from crossdock_chassis.dependencies import OtherServices, Viewer
from crossdock_proto.engines import EngineCatalogue
from crossdock_proto.routes import API
from crossdock_serving_manager import catalogue

public = APIRouter(prefix=API, tags=["endpoints"])


@public.get("/engines")
async def list_engines(caller: Viewer, peers: OtherServices) -> EngineCatalogue:
    """With the type, bounds and help of each option."""
    return EngineCatalogue(
        items=list((await catalogue.current(peers)).values()),
        default_with_gpu=catalogue.DEFAULT_WITH_GPU,
        default_without_gpu=catalogue.DEFAULT_WITHOUT_GPU,
    )
