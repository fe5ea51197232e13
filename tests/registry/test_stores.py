"""One contract for every store: the folder, and S3 as Garage and as MinIO serve it."""

import hashlib
import random

import aiohttp
import pytest
from yarl import URL

from crossdock_chassis.problems import Invalid, NotFound
from crossdock_model_registry import parts
from crossdock_model_registry.settings import RegistrySettings
from crossdock_model_registry.stores.directory import Stores
from crossdock_proto.base import new_id

PART = 5 * 2**20
CONTENT = random.Random(0).randbytes(PART + 1234)
FIRST, SECOND = parts.missing(len(CONTENT), PART, {})


@pytest.fixture(params=[None, "s3_lab", "minio_lab"], ids=["folder", "garage", "minio"])
def settings(request, tmp_path):
    env = {"CROSSDOCK_NATS_URL": "unused", "CROSSDOCK_DATA_DIR": str(tmp_path)}
    if request.param:
        lab = request.getfixturevalue(request.param)
        env |= lab.env | {"CROSSDOCK_STORE": f"s3://{lab.bucket}/a b+c%20é?&#/{new_id()}"}
    return RegistrySettings.from_env(env)


@pytest.fixture
async def store(settings):
    stores = Stores(settings)
    yield stores.at(stores.default)
    await stores.close()


async def read(store, key, wanted):
    return b"".join([chunk async for chunk in store.read(key, wanted)])


async def chunks_of(part, content=CONTENT):
    for start in range(part.offset, part.offset + part.size, 2**16):
        yield content[start : min(start + 2**16, part.offset + part.size)]


@pytest.mark.parametrize("content", [b"", b"weights", CONTENT], ids=len)
async def test_what_is_put_comes_back(store, content):
    await store.put("a/key", content)
    assert await store.size("a/key") == len(content)
    assert await read(store, "a/key", range(len(content))) == content
    assert await store.sha256("a/key", len(content)) == hashlib.sha256(content).hexdigest()


async def test_a_range_is_read_alone(store):
    await store.put("key", CONTENT)
    assert await read(store, "key", range(7, 2**21 + 9)) == CONTENT[7 : 2**21 + 9]


@pytest.mark.parametrize("wanted", [range(5), range(3, 5)])
async def test_a_range_past_the_end_is_not_found(store, wanted):
    await store.put("key", b"cut")
    with pytest.raises(NotFound):
        await anext(store.read("key", wanted))
    with pytest.raises(NotFound):
        await store.sha256("key", wanted.stop)


async def test_a_deleted_key_is_not_found_and_deleting_again_is_harmless(store):
    await store.put("key", b"x")
    await store.delete("key")
    await store.delete("key")
    assert await store.size("key") is None
    with pytest.raises(NotFound):
        await read(store, "key", range(1))
    with pytest.raises(NotFound):
        await store.sha256("key", 1)


async def test_parts_arrive_in_any_order_and_show_only_once_joined(store):
    handle = await store.begin("key")
    assert await store.parts("key", handle) == {}
    await store.write_part("key", handle, SECOND, chunks_of(SECOND))
    assert await store.parts("key", handle) == {2: 1234}
    await store.write_part("key", handle, FIRST, chunks_of(FIRST, bytes(PART)))
    await store.write_part("key", handle, FIRST, chunks_of(FIRST))
    assert await store.size("key") is None

    await store.join("key", handle, 2)

    assert await store.parts("key", handle) is None
    assert await read(store, "key", range(len(CONTENT))) == CONTENT


async def test_a_part_that_is_cut_short_does_not_count(store):
    async def cut():
        yield CONTENT[: 3 * 2**20]
        raise Invalid("cut")

    handle = await store.begin("key")
    with pytest.raises(Exception, match=r"cut|does not answer"):
        await store.write_part("key", handle, FIRST, cut())
    assert await store.parts("key", handle) == {}


async def test_a_late_part_cannot_change_a_joined_file(store):
    handle = await store.begin("key")
    for part in (FIRST, SECOND):
        await store.write_part("key", handle, part, chunks_of(part))
    await store.join("key", handle, 2)

    with pytest.raises(NotFound):
        await store.write_part("key", handle, SECOND, chunks_of(SECOND, bytes(len(CONTENT))))

    assert await read(store, "key", range(len(CONTENT))) == CONTENT


async def test_a_discarded_upload_leaves_nothing(store):
    handle = await store.begin("key")
    await store.write_part("key", handle, SECOND, chunks_of(SECOND))
    await store.discard("key", handle)
    await store.discard("key", handle)
    assert await store.parts("key", handle) is None
    assert await store.size("key") is None


async def test_the_write_check_passes(settings):
    stores = Stores(settings)
    try:
        await stores.check("red", None)
    finally:
        await stores.close()


async def test_a_signed_address_does_its_one_job_and_no_other(store, settings):
    handle = await store.begin("key")
    if not settings.s3_endpoint:
        assert (store.read_url("key"), store.part_url("key", handle, 1)) == (None, None)
        return
    async with aiohttp.ClientSession() as session:

        async def ask(method, url, **options):
            async with session.request(method, URL(url, encoded=True), **options) as response:
                return response.status, await response.read()

        assert (await ask("PUT", store.part_url("key", handle, 1), data=b"weights"))[0] == 200
        await store.join("key", handle, 1)
        url = store.read_url("key")
        assert await ask("GET", url, headers={"Range": "bytes=1-5"}) == (206, b"eight")
        assert (await ask("PUT", url, data=b"other"))[0] == 403
        assert (await ask("GET", url.replace("/key?", "/other?")))[0] == 403
