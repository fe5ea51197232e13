"""Which store a team's `output_uri` means, and whether it works."""

import asyncio
from pathlib import Path

from crossdock_chassis.problems import Invalid, NotFound, Unavailable
from crossdock_model_registry import places
from crossdock_model_registry.settings import RegistrySettings
from crossdock_model_registry.stores.folder import FolderStore
from crossdock_model_registry.stores.interface import Store
from crossdock_proto.base import new_id

_DEFAULT = "leave output_uri out for the default store"
_ASK = "Ask the operator to check the store."
_CHECK_SECONDS = 15


class Stores:
    def __init__(self, settings: RegistrySettings) -> None:
        self.default = settings.default_place
        self._settings = settings
        self._s3 = None
        if settings.s3_endpoint:
            from crossdock_model_registry.stores.s3 import S3Server  # minio is slow to import, and large.

            self._s3 = S3Server(settings)

    async def close(self) -> None:
        if self._s3:
            await self._s3.close()

    def place_for(self, team: str, output_uri: str | None) -> str:
        """Where the team's new files go. Files that are stored stay readable wherever they are."""
        if not output_uri:
            return self.default
        try:
            place = places.of_uri(output_uri)
        except ValueError as error:
            raise Invalid(
                f"the output_uri cannot be used: {error}", f"Give s3://bucket/path, or {_DEFAULT}."
            ) from None
        if self._s3 is None:
            raise Invalid(
                f"{place} cannot be written: this installation has no S3 store",
                f"Ask the operator to set CROSSDOCK_S3_ENDPOINT and its keys, or {_DEFAULT}.",
            )
        if self._settings.output_uris is not None and place != self.default:
            roots = places.allowed_roots(self._settings.output_uris, team)
            if not any(places.lies_under(place, root) for root in roots):
                choice = f"Choose a place under {' or '.join(roots)}" if roots else "Ask the operator for one"
                raise Invalid(
                    f'{place} is not a place where team "{team}" may write', f"{choice}, or {_DEFAULT}."
                )
        return place

    def at(self, place: str) -> Store:
        if place.startswith(places.FOLDER):
            return FolderStore(Path(place.removeprefix(places.FOLDER)))
        if place == places.DATA_DIR and self._settings.data_dir:
            return FolderStore(self._settings.data_dir / "files")
        if place.startswith(places.S3) and self._s3:
            from crossdock_model_registry.stores.s3 import S3Store

            return S3Store(self._s3, place)
        raise Unavailable(
            f"the store {place} is no longer set up",
            "Ask the operator to restore the registry's settings for it.",
        )

    async def check(self, team: str, output_uri: str | None) -> None:
        place = self.place_for(team, output_uri)
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                works = await _keeps_bytes(self.at(place), places.check_key(team, new_id()))
        except NotFound:
            works = False
        except TimeoutError:
            raise Unavailable(f"{place} took over {_CHECK_SECONDS} seconds to answer", _ASK) from None
        if not works:
            raise Invalid(f"{place} does not give back what is written to it", _ASK)


async def _keeps_bytes(store: Store, key: str) -> bool:
    """Makes each kind of request that an upload will, since S3 grants them one by one."""
    probe = new_id().encode()
    await store.put(key, probe)
    try:
        back = b"".join([chunk async for chunk in store.read(key, range(len(probe)))])
    finally:
        await store.delete(key)
    handle = await store.begin(key)
    try:
        return (back, await store.parts(key, handle), await store.size(key)) == (probe, {}, None)
    finally:
        await store.discard(key, handle)
