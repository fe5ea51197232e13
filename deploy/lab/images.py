"""Builds deploy/Dockerfile with buildah, on the Kubernetes lab's Python. It needs no engine, and pulls no image."""

import fcntl
import hashlib
import json
import os
import shutil
import ssl
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crossdock import __version__
from crossdock_chassis.process import service_names
from deploy.lab import kubernetes
from deploy.lab.programs import LAB_DIR, conda, debian

ROOT = Path(__file__).parents[2]
PYTHON = "localhost/python:build"
_NODE = "localhost/node:build"
_DOCKERFILE = "deploy/Dockerfile"
_FOLDER = LAB_DIR / "images"
_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"

unavailable = kubernetes.unavailable


def build(*services: str, tag: str = __version__) -> dict[str, str]:
    """The name of each service's image, or of every one's. Steps whose inputs have not changed are not run again."""
    names = {service: f"localhost/crossdock/{service}:{tag}" for service in services or service_names()}
    with _alone(), _context() as (context, digest):
        debian("buildah")
        present = buildah("images", "--format={{.Name}}:{{.Tag}}").split()
        if _NODE not in present:
            _make_bases()
        for service, name in names.items():
            if (built := f"localhost/built/{service}:{digest}") not in present:
                _build(context, service, built)
            buildah("tag", built, name)
    return names


def _build(context: Path, target: str, name: str) -> None:
    buildah(
        "build",
        "--pull-never",
        "--layers",
        "--isolation=chroot",
        f"--volume={ssl.get_default_verify_paths().cafile or _AUTHORITIES}:{_AUTHORITIES}:ro",
        f"--build-arg=PYTHON_IMAGE={PYTHON}",
        f"--build-arg=HOST_IMAGE={PYTHON}",
        f"--build-arg=NODE_IMAGE={_NODE}",
        f"--file={context / _DOCKERFILE}",
        f"--target={target}",
        f"--tag={name}",
        str(context),
    )


def load_into(lab: kubernetes.KubernetesLab, *services: str, tag: str = __version__) -> dict[str, str]:
    """Build the images, and put them on the lab's node."""
    names = build(*services, tag=tag)
    load(lab, *names.values())
    return names


def load(lab: kubernetes.KubernetesLab, *images: str) -> None:
    with _alone(), tempfile.TemporaryDirectory(dir=_FOLDER) as work:
        layout, archive = Path(work, "layout"), Path(work, "images.tar")
        for name in images:
            buildah("push", "--quiet", "--disable-compression", name, f"oci:{layout}:{name}")
        with tarfile.open(archive, "w") as packed:
            for entry in layout.iterdir():
                packed.add(entry, entry.name)
        lab.on_node("ctr", "--namespace=k8s.io", "images", "import", str(archive))


def config(image: str) -> dict[str, Any]:
    """Its User, Env, Entrypoint, Cmd and WorkingDir."""
    found: dict[str, Any] = json.loads(buildah("inspect", "--type=image", image))["OCIv1"]["config"]
    return found


@contextmanager
def mounted(image: str) -> Iterator[Path]:
    """The image's files. What is written there is dropped afterwards."""
    container = buildah("from", "--pull-never", image)
    try:
        yield Path(buildah("mount", container))
    finally:
        buildah("rm", container)


def buildah(*args: str) -> str:
    store = [f"--root={_FOLDER}/store", f"--runroot={_FOLDER}/run", "--storage-driver=overlay"]
    env = os.environ | {"TMPDIR": str(_FOLDER)}  # The caches of RUN steps lie there.
    done = subprocess.run(["buildah", *store, *args], env=env, capture_output=True, text=True, umask=0o022)
    if done.returncode:
        raise RuntimeError(f"`buildah {args[0]}` failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done.stdout.strip()


@contextmanager
def _alone() -> Iterator[None]:
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with (_FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def _context() -> Iterator[tuple[Path, str]]:
    """A copy of what .dockerignore lets in, and its digest. buildah would walk .venv again for each image."""
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")]
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", _DOCKERFILE, *allowed]
    files = subprocess.run(listing, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split("\0")
    digest = hashlib.sha256()
    with tempfile.TemporaryDirectory(dir=_FOLDER) as context:
        for file in sorted(files):
            if (ROOT / file).is_file():
                Path(context, file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / file, Path(context, file))
                digest.update(file.encode() + hashlib.sha256(Path(context, file).read_bytes()).digest())
        yield Path(context), digest.hexdigest()[:16]


def _make_bases() -> None:
    """Both trust this machine's certificate authorities, which a package mirror may need."""
    base = buildah("from", "scratch")
    try:
        # buildah refuses the archive itself, whose layer names some folders twice.
        with tarfile.open(kubernetes.base_image()) as archive:
            layer = archive.extractfile("layer.tar")
            assert layer
            subprocess.run(["tar", "-xC", buildah("mount", base)], input=layer.read(), check=True)
        trust = (f"--env={name}={_AUTHORITIES}" for name in ("SSL_CERT_FILE", "PIP_CERT"))
        buildah("config", "--env=PATH=/usr/local/bin:/usr/bin", "--env=LANG=C.UTF-8", *trust, base)
        buildah("commit", base, PYTHON)
        buildah("copy", base, str(conda("node", "nodejs=24").parent), "/usr/local")
        buildah("config", f"--env=NODE_EXTRA_CA_CERTS={_AUTHORITIES}", base)
        buildah("commit", base, _NODE)
    finally:
        buildah("rm", base)


if __name__ == "__main__":
    print(*build(*sys.argv[1:]).values(), sep="\n")
