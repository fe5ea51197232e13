"""What endpoints ask of model-registry."""

from urllib.parse import quote

from crossdock_chassis.database import Transaction
from crossdock_chassis.dependencies import Caller
from crossdock_chassis.peers import Peers
from crossdock_proto.models import ModelState
from crossdock_proto.routes import API, INTERNAL
from crossdock_serving_manager import store


async def find(peers: Peers, caller: Caller, given: str) -> ModelState:
    """An alias is resolved now, and the endpoint does not follow it."""
    path = f"{API}/models/{quote(given, safe='')}"
    return await peers.get("model-registry", path, ModelState, bearer=caller.bearer)


async def claim(tx: Transaction, peers: Peers, model: ModelState) -> None:
    """The model exists, and cannot be deleted before this transaction ends. Call it before taking other locks."""
    await store.announce_use(tx, model.id)
    await peers.call("model-registry", "POST", f"{INTERNAL}/teams/{model.team}/models/{model.id}/claims")
