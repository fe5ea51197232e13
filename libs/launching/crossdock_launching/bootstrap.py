"""The first program of every job, passed to the node's Python with `-c`.

It unpacks the runner into the cache once, so that later jobs find it there with its bytecode. Its syntax
suits any Python 3, so that one that is too old is named as the cause.
"""

import gc
import os
import sys

OLD_PYTHON = 81
NO_SCRATCH = 82
NO_ROUTE = 83
NO_PYTHON = 127


def fail(status: int, *words: object) -> None:
    print("crossdock:", *words, file=sys.stderr)
    sys.exit(status)


def keep_authorities(pem: str) -> None:
    """Renamed into place, since a job's nodes may share the folder."""
    path = os.path.join(os.environ["CROSSDOCK_WORK"], "ca.crt")
    staging = path + "." + os.urandom(8).hex()
    with open(staging, "w") as file:
        file.write(pem)
    os.rename(staging, path)
    os.environ["CROSSDOCK_CA_FILE"] = path


def download(digest: str) -> bytes:
    import hashlib
    import http.client
    import ssl
    import time
    import urllib.request

    if os.environ.get("CROSSDOCK_RELAY"):  # With no network, the submitter has put it there.
        with open(os.path.join(os.environ["CROSSDOCK_RELAY"], "runner-" + digest + ".zip"), "rb") as file:
            return file.read()
    url = os.environ["CROSSDOCK_URL"].rstrip("/") + "/api/v1/runner"
    deadline = time.monotonic() + float(os.environ["CROSSDOCK_PATIENCE"])
    while True:
        try:
            context = ssl.create_default_context()
            if os.environ.get("CROSSDOCK_CA_FILE"):
                context.load_verify_locations(os.environ["CROSSDOCK_CA_FILE"])
            with urllib.request.urlopen(url, timeout=10, context=context) as response:
                archive = bytes(response.read())
                # The gateway may have been upgraded since the job was submitted.
                if hashlib.sha256(archive).hexdigest() in (digest, response.headers["X-Content-SHA256"]):
                    return archive
            raise OSError("the answer is not Crossdock's runner")
        except (OSError, http.client.HTTPException) as error:
            if time.monotonic() > deadline:
                fail(NO_ROUTE, "cannot fetch", url, error)
            time.sleep(1)


def install(folder: str, digest: str) -> None:
    import compileall
    import io
    import shutil
    import tempfile
    import zipfile

    archive = zipfile.ZipFile(io.BytesIO(download(digest)))
    staging = tempfile.mkdtemp(dir=os.path.dirname(folder))
    archive.extractall(staging)
    compileall.compile_dir(staging, ddir=folder, quiet=2)
    os.chmod(staging, os.stat(os.path.dirname(folder)).st_mode)
    try:
        os.rename(staging, folder)
    except OSError:
        shutil.rmtree(staging)
        if not os.path.isdir(folder):
            raise


def main() -> None:
    if sys.hexversion < 0x03090000:
        fail(OLD_PYTHON, sys.executable, "is Python", sys.version.split()[0])
    digest = os.environ["CROSSDOCK_RUNNER"]
    runners = os.path.join(os.environ["CROSSDOCK_CACHE"], "runners")
    folder = os.path.join(runners, digest[:16] + "-" + str(sys.implementation.cache_tag))
    try:
        os.makedirs(os.environ["CROSSDOCK_WORK"], exist_ok=True)
        os.makedirs(runners, exist_ok=True)
        authorities = os.environ.pop("CROSSDOCK_AUTHORITIES", "")
        if authorities and not os.environ.get("CROSSDOCK_CA_FILE"):
            keep_authorities(authorities)
        if not os.path.isdir(folder):
            install(folder, digest)
    except OSError as error:
        fail(NO_SCRATCH, "cannot write:", error)
    sys.path[:] = [folder] + [entry for entry in sys.path if entry]
    gc.disable()  # Imports make no garbage, and looking for it would delay the task.
    program = "crossdock._relay.staging" if sys.argv[1:] == ["stage"] else "crossdock._runner.main"
    runner = __import__(program, fromlist=["main"])
    gc.freeze()
    gc.enable()
    runner.main()


if __name__ == "__main__":
    main()
