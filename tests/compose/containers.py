"""One service of a rendered Compose file, run by runc as an engine would have it run."""

import json
import os
import shutil
import subprocess

from deploy.lab import kubernetes

_UNDERSTOOD = {
    *("build", "image", "entrypoint", "command", "environment", "user", "init", "read_only", "cap_add", "cap_drop"),
    *("security_opt", "volumes", "tmpfs", "shm_size", "networks", "ports", "healthcheck", "depends_on"),
    *("network_mode", "stop_signal", "stop_grace_period", "profiles", "restart", "logging"),
}  # fmt: skip
_INIT = "/usr/sbin/docker-init"


class Container:
    def __init__(self, name, service, root, networks, folder):
        assert not service.keys() - _UNDERSTOOD, f"these tests would ignore a setting of {name}"
        assert service.get("network_mode", "none") == "none"
        self.name, self.service, self.root = name, service, root
        self.log = folder / f"{name}.log"
        self._networks, self._folder = networks, folder
        self._id = f"compose-{os.getpid()}-{name}"
        self._runc = [kubernetes.container_runtime()[1] / "runc", f"--root={folder}/runc"]
        self._process = None

    def start(self):
        with self.log.open("a") as log:
            self._process = subprocess.Popen(self._run(()), stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def run(self, *command, input=b""):
        """As `docker compose run`."""
        return subprocess.run(self._run(command), input=input, capture_output=True)

    def exec(self, *command):
        return subprocess.run(
            [*self._runc, "exec", self._id, *command], input="", capture_output=True, text=True
        )

    def healthy(self):
        assert self._process.poll() is None, f"{self.name} has ended:\n{self.log.read_text()[-3000:]}"
        kind, *words = self.service["healthcheck"]["test"]
        return self.exec(*{"CMD": [], "CMD-SHELL": ["sh", "-c"]}[kind], *words).returncode == 0

    def signal(self, name=None):
        if self._process and self._process.poll() is None:
            name = name or self.service.get("stop_signal", "SIGTERM")
            subprocess.run([*self._runc, "kill", self._id, name], capture_output=True)

    def wait(self):
        return self._process and self._process.wait(60)

    def _run(self, command):
        bundle = self._folder / "bundles" / self.name
        bundle.mkdir(parents=True, exist_ok=True)
        (bundle / "hosts").write_text(self._networks.hosts(self.name))
        (bundle / "hosts").chmod(0o644)
        namespaces = [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")]
        spec = {
            "ociVersion": "1.0.2",
            "root": {"path": str(self.root.folder), "readonly": self.service.get("read_only", False)},
            "hostname": self.name,
            "process": self._process_spec(command),
            "mounts": [*self._mounts(), _bind(bundle / "hosts", "/etc/hosts", True)],
            "linux": {
                "namespaces": [*namespaces, {"type": "network", "path": self._networks.path(self.name)}]
            },
        }
        (bundle / "config.json").write_text(json.dumps(spec))
        return [*self._runc, "run", f"--bundle={bundle}", self._id]

    def _process_spec(self, command):
        service, image = self.service, self.root.config
        entrypoint = service["entrypoint"] or image["Entrypoint"]
        command = command or service["command"] or ([] if service["entrypoint"] else image["Cmd"])
        uid, gid = map(int, service["user"].split(":"))
        env = dict(each.split("=", 1) for each in image["Env"]) | service.get("environment", {})
        assert service["cap_drop"] == ["ALL"]
        granted = [f"CAP_{each}" for each in service.get("cap_add", ())]
        return {
            "args": [*[_INIT, "--"] * service.get("init", False), *entrypoint, *command],
            "env": [f"{name}={value}" for name, value in env.items()],
            "cwd": image.get("WorkingDir", "/"),
            "user": {"uid": uid, "gid": gid, "umask": 0o022},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), granted),
            "noNewPrivileges": "no-new-privileges:true" in service["security_opt"],
        }

    def _mounts(self):
        yield _virtual("proc", "/proc")
        yield _virtual("tmpfs", "/dev", "mode=755")
        yield _virtual("devpts", "/dev/pts", "newinstance", "ptmxmode=0666")
        yield _virtual(
            "tmpfs", "/dev/shm", "noexec", "mode=1777", f"size={self.service.get('shm_size', '64m')}"
        )
        yield _bind(shutil.which("tini-static"), _INIT, True)
        for each in self.service.get("tmpfs", ()):
            place, _, options = each.partition(":")
            yield _virtual("tmpfs", place, "noexec", *filter(None, options.split(",")))
        for folder in self.root.shared:
            yield _bind(folder, str(folder), True)
        for volume in self.service.get("volumes", ()):
            source = self._volume(volume) if volume["type"] == "volume" else volume["source"]
            yield _bind(source, volume["target"], volume.get("read_only", False))

    def _volume(self, volume):
        """A new one is root's, unless the image has a folder in its place."""
        folder = self._folder / "volumes" / volume["source"]
        if not folder.exists():
            folder.mkdir(parents=True)
            if (place := self.root.folder / volume["target"].lstrip("/")).exists():
                os.chown(folder, place.stat().st_uid, place.stat().st_gid)
        return folder


def _virtual(kind, place, *options):
    return {"type": kind, "source": kind, "destination": place, "options": options}


def _bind(source, place, read_only):
    return {"source": str(source), "destination": place, "options": ["bind", "ro" if read_only else "rw"]}
