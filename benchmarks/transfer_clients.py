"""One push or pull of a folder, by Crossdock or by the `minio` client, in a process of its own.

It prints the seconds and its peak memory. Each side imports only its own library, before the clock starts.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from minio import Minio

NAME = "measured"

_PART = 16 * 2**20
_PARTS_A_FILE = 3
_RANGE = 64 * 2**20
_AT_ONCE = 4

Work = Callable[[], object]


def crossdock_push(folder: Path) -> Work:
    from crossdock import OutputModel

    return lambda: OutputModel(name=NAME).update_weights_package(weights_path=folder, auto_delete_file=False)


def crossdock_pull(folder: Path) -> Work:
    from crossdock import InputModel

    os.environ["CROSSDOCK_CACHE"] = str(folder)
    return lambda: InputModel(name=NAME).get_local_copy()


def minio_push(folder: Path) -> Work:
    client, bucket = _minio()

    def send(path: Path) -> None:
        client.fput_object(
            bucket, f"{NAME}/{path.name}", str(path), part_size=_PART, num_parallel_uploads=_PARTS_A_FILE
        )

    def push() -> None:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(send, sorted(folder.iterdir(), key=lambda path: -path.stat().st_size)))

    return push


def minio_pull(folder: Path) -> Work:
    client, bucket = _minio()

    def fetch(key: str, offset: int, size: int) -> None:
        response = client.get_object(bucket, key, offset, size)
        with (folder / Path(key).name).open("r+b", buffering=0) as file:
            file.seek(offset)
            while chunk := response.read(2**20, decode_content=False):
                file.write(chunk)
        response.release_conn()

    def pull() -> None:
        ranges = []
        for each in client.list_objects(bucket, f"{NAME}/"):
            key, size = each.object_name or "", each.size or 0
            (folder / Path(key).name).touch()
            ranges += [(key, offset, min(_RANGE, size - offset)) for offset in range(0, size, _RANGE)]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(lambda each: fetch(*each), ranges))

    return pull


def _minio() -> tuple["Minio", str]:
    from minio import Minio

    client = Minio(
        endpoint=urlsplit(os.environ["CROSSDOCK_S3_ENDPOINT"]).netloc,
        access_key=os.environ["CROSSDOCK_S3_ACCESS_KEY"],
        secret_key=os.environ["CROSSDOCK_S3_SECRET_KEY"],
        secure=False,
        region=os.environ["CROSSDOCK_S3_REGION"],
    )
    return client, urlsplit(os.environ["CROSSDOCK_STORE"]).netloc


def peak_memory(pid: int) -> int:
    """From the kernel's high-water mark: `getrusage` would count the memory of the process's parent too."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024


def main(job: str, folder: str) -> None:
    jobs = {each.__name__: each for each in (crossdock_push, crossdock_pull, minio_push, minio_pull)}
    work = jobs[job](Path(folder))
    began, cpu = time.monotonic(), time.process_time()
    work()
    used = {"seconds": time.monotonic() - began, "cpu": time.process_time() - cpu}
    print(json.dumps(used | {"memory": peak_memory(os.getpid())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
