"""What goes into an archive, and what its manifest may name."""

import hashlib
import io
import json
import zipfile

import pytest

from crossdock.errors import Invalid
from crossdock_embedded.backups import archive, files, running
from crossdock_model_registry.settings import RegistrySettings
from crossdock_model_registry.stores.directory import Stores

WEIGHTS = b"weights"
DIGEST = hashlib.sha256(WEIGHTS).hexdigest()


async def saved(folder, *copies):
    """Of one file, as each of several teams has it. None for a copy that is gone."""
    stores, stored, file = Stores(RegistrySettings(data_dir=folder)), [], io.BytesIO()
    for team, content in enumerate(copies):
        key = f"v1/team-{team}/{DIGEST}"
        stored.append(archive.StoredFile(place=stores.default, key=key, digest=DIGEST, size=len(WEIGHTS)))
        if content:
            await stores.at(stores.default).put(key, content)
    with archive.writing(file) as writer:
        return await files.save(stores, stored, writer), writer.members, file


async def test_a_damaged_or_missing_copy_does_not_keep_a_sound_one_out(tmp_path):
    listed, members, file = await saved(tmp_path, None, b"wrights", WEIGHTS)
    assert not any(each.lost for each in listed.stored)
    with zipfile.ZipFile(file) as written:
        assert written.namelist() == [*members] == [f"files/{DIGEST}"]
        assert written.read(f"files/{DIGEST}") == WEIGHTS


async def test_a_store_that_has_none_of_its_files_gives_no_backup(tmp_path):
    with pytest.raises(Invalid, match="has none of the files"):
        await saved(tmp_path, None, None)


def test_a_manifest_too_large_to_be_restored_is_not_written(monkeypatch):
    head = {"kind": "crossdock-backup", "format": 1, "release": "9", "taken_at": "2030-01-01T00:00:00Z"}
    manifest = archive.Manifest(**head, schemas={}, files=None, addresses=None, members={})
    monkeypatch.setattr(archive, "MANIFEST_LIMIT", len(manifest.model_dump_json()))
    with archive.writing(file := io.BytesIO()) as writer:
        with pytest.raises(Invalid, match="could not be restored"):
            writer.finish(manifest.model_copy(update={"release": "10"}))
        writer.finish(manifest)
    assert archive.Reader(file, "it").manifest == manifest


def test_a_service_that_this_release_lacks_is_refused_even_with_no_migrations(tmp_path):
    manifest = {
        "kind": "crossdock-backup",
        "format": 1,
        "release": "9",
        "taken_at": "2030-01-01T00:00:00Z",
        "schemas": {"no such; service": {"migrations": {}, "tables": {}, "sequences": {}}},
        "files": None,
        "addresses": None,
        "members": {},
    }
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as odd:
        odd.writestr(archive.MANIFEST, json.dumps(manifest))
    with pytest.raises(Invalid, match="has a later schema"):
        running.check(tmp_path / "odd.zip")
