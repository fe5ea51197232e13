"""What each container starts from. Ours are the real images; the others' programs are put on the lab's base."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from crossdock_embedded import nats_server
from deploy.lab import images
from deploy.lab.programs import conda, debian

NOT_RUN = ("jaeger", "grafana")
"""Neither Debian nor conda-forge has Grafana or Jaeger 2."""
_ALPINES = ("sh", "wget", "netstat")


@dataclass(frozen=True)
class Root:
    folder: Path
    config: dict
    shared: tuple = ()
    """Folders of this machine, to be mounted at the same path."""


def make_roots(config, exits):
    debian("busybox", "iproute2", "tini")
    services = {name: each for name, each in config["services"].items() if name not in NOT_RUN}
    built = images.build(*{each["build"]["target"] for each in services.values() if "build" in each})
    roots = {}
    for name, service in services.items():
        image = built[service["build"]["target"]] if "build" in service else images.PYTHON
        folder = exits.enter_context(images.mounted(image))
        roots[name] = Root(folder, images.config(image)) if "build" in service else _stand_in(name, folder)
    return roots


def _stand_in(name, folder):
    programs = {
        "postgres": lambda: conda("postgresql", "postgresql=17"),
        "nats": lambda: nats_server.program(Path(sys.prefix) / "programs", print),
        "s3": lambda: conda("seaweedfs", "seaweedfs==4.18"),
        "prometheus": lambda: conda("prometheus", "prometheus"),
    }[name]()
    own = folder / "usr/local/bin"
    if name == "postgres":
        with (folder / "etc/passwd").open("a") as users:
            users.write("postgres:x:999:999::/var/lib/postgresql:/bin/bash\n")
        shutil.copytree("/usr/lib/locale/C.utf8", folder / "usr/lib/locale/C.utf8")
    else:
        shutil.copy(shutil.which("busybox"), own)
        for applet in _ALPINES:
            (own / applet).symlink_to("busybox")
    if programs.is_file():
        shutil.copy(programs, own)
        return Root(folder, {"Env": ["PATH=/usr/local/bin:/usr/bin"]})
    return Root(folder, {"Env": [f"PATH=/usr/local/bin:/usr/bin:{programs}"]}, (programs.parent,))
