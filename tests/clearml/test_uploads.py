"""Uploads: their memory, and restarts in the middle."""

import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.clearml.people import Person, said

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PARTS = ("gateway", "clearml-bridge", "model-registry")
MIB = 2**20
ROUND_TRIP = """
    import hashlib, resource, sys
    from pathlib import Path
    from clearml import InputModel, OutputModel, Task
    task = Task.init("Large", "model", output_uri=True, reuse_last_task_id=False)
    model = OutputModel(task=task, name="large")
    model.update_weights_package(weights_path="weights", async_enable=False)
    with Path(InputModel(model.id).get_local_copy(force_download=True), "model.bin").open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    say({"id": model.id, "digest": digest, "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024})
"""


def round_trip(person, size):
    """What the script said, and the most memory that each part held meanwhile."""
    (person.folder / "weights").mkdir()
    with (person.folder / "weights/model.bin").open("wb") as file:
        block = os.urandom(MIB - 8)
        for number in range(size // MIB):
            file.write(number.to_bytes(8) + block)
    processes = {part: psutil.Process(person.stack.pid(part)) for part in PARTS}
    peaks = dict.fromkeys(PARTS, 0)
    with person.start(ROUND_TRIP) as script:
        while True:
            peaks = {part: max(peaks[part], each.memory_info().rss) for part, each in processes.items()}
            try:
                printed = script.communicate(timeout=0.05)[0]
                break
            except subprocess.TimeoutExpired:
                continue
    assert script.returncode == 0, printed
    [made] = said(printed)
    return made, peaks | {"client": made["peak"]}


@pytest.fixture(scope="module")
def stack(start_stack, bridged_setup):
    return start_stack(bridged_setup, split=True)


@pytest.mark.parametrize("part", ["clearml-bridge", "model-registry"])
def test_an_upload_outlasts_a_restart(stack, ada, part):
    script = """
        import os, signal, sys
        from clearml import StorageManager
        url = os.environ["CLEARML_FILES_HOST"] + "/" + sys.argv[1]
        open("large", "wb").write(os.urandom(20_000_000))
        StorageManager.upload_file(__file__, url + ".first")
        os.kill(int(sys.argv[1]), signal.SIGKILL)
        StorageManager.upload_file("large", url)
        say(open(StorageManager.get_local_copy(url), "rb").read() == open("large", "rb").read())
    """
    assert ada.ask(script, stack.pid(part)) is True


def test_the_client_shows_why_a_large_upload_was_refused(stack, tmp_path):
    script = """
        import os
        from clearml import StorageManager
        open("large", "wb").write(bytes(50_000_000))
        StorageManager.upload_file("large", os.environ["CLEARML_FILES_HOST"] + "/large")
    """
    viewer = Person(stack, tmp_path / "vera", user="vera", role="viewer")
    assert "needs the role member" in viewer.run(script, check=False)


def test_a_model_of_2_gb_goes_up_and_comes_back_in_flat_memory(stack, tmp_path):
    person = Person(stack, tmp_path / "ada")
    try:
        _, small = round_trip(person, 32 * MIB)
        made, large = round_trip(person, 2048 * MIB)
        [file] = person.api.get("/models/{model_id}", model_id=made["id"])["files"]
        assert not list(Path(stack.home, "data/clearml-bridge").iterdir())
    finally:
        for bulk in (tmp_path / "ada", stack.home / "data/model-registry/files"):
            shutil.rmtree(bulk)
    print({part: f"{small[part] // MIB} and {large[part] // MIB} MiB" for part in small})
    assert (file["size"], file["digest"]) == (2048 * MIB, made["digest"])
    assert {part: large[part] - small[part] for part in small if large[part] - small[part] > 64 * MIB} == {}
