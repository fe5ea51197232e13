"""The submitter on a login node: installed from the wheel by an ordinary user, who can reach one TLS port."""

import ctypes
import os
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest
import trustme

from crossdock_embedded import addresses
from crossdock_embedded.home import Home
from deploy.lab.programs import conda, debian
from tests.harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

_CLONE_NEWNET = 0x40000000


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(port, *command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: listens(port))
            yield process
        finally:
            process.terminate()


class Firewall:
    """A network namespace with nothing in it but some loopback ports, each led to a port outside."""

    def __init__(self, ports):
        with ThreadPoolExecutor(1) as own_thread:
            self._namespace, self._listeners = own_thread.submit(self._make, ports).result()
        self.path = f"/proc/{os.getpid()}/fd/{self._namespace}"
        for listener, outside in zip(self._listeners, ports.values(), strict=True):
            threading.Thread(target=self._accept, args=(listener, outside), daemon=True).start()

    def close(self):
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        os.close(self._namespace)

    def _make(self, ports):
        if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
            pytest.skip("this machine denies network namespaces")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        # With 127.0.0.1 alone, the resolver tells Slurm that the machine has no IPv4.
        subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
        listeners = [socket.create_server(("127.0.0.1", port)) for port in ports]
        return os.open("/proc/thread-self/ns/net", os.O_RDONLY), listeners

    def _accept(self, listener, outside):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._lead, args=(listener.accept()[0], outside), daemon=True).start()

    def _lead(self, inner, outside):
        with inner, suppress(OSError), socket.create_connection(("127.0.0.1", outside)) as outer:
            back = threading.Thread(target=self._copy, args=(outer, inner), daemon=True)
            back.start()
            self._copy(inner, outer)
            back.join()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


class LoginNode:
    def __init__(self, lab, name):
        self._lab = lab
        self.home = lab.home / name
        self.home.mkdir(mode=0o700)
        self.uid = lab.home.stat().st_uid
        os.chown(self.home, self.uid, self.uid)
        self.firewall = None

    def put(self, path):
        os.chown(shutil.copy(path, self.home), self.uid, self.uid)

    def run(self, line, check=True, **env):
        """A shell line, as the user."""
        sshd = (self._lab.home.parent / "run/sshd.pid").read_text().split()[0]
        network = [f"--net={self.firewall.path}"] if self.firewall else []
        enter = ["nsenter", "--mount", "--uts", "--target", sshd, *network, f"-S{self.uid}", f"-G{self.uid}"]
        env |= {"PATH": "/usr/bin:/bin", "HOME": str(self.home), **self._lab.env}
        done = subprocess.run(
            [*enter, "/bin/sh", "-c", f"cd; {line}"], env=env, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done


@pytest.fixture(scope="module")
def login_node(slurm_lab, wheel):
    node = LoginNode(slurm_lab, f"login-{os.getpid()}")
    try:
        python = conda("python312", "python=3.12") / "python"
        node.put(wheel)
        node.run(
            f"{python} -m venv crossdock && crossdock/bin/pip install -q './{wheel.name}[slurm-submitter]'",
            **slurm_lab.cluster()["env"],
        )
        yield node
    finally:
        shutil.rmtree(node.home)


@pytest.fixture(scope="module")
def central(slurm_lab, login_node, start_stack):
    cluster = slurm_lab.cluster(
        ssh=None, external=True, workdir=str(login_node.home / "work"), command_env={}
    )
    return start_stack({"clusters": {"hpc": cluster}, "queues": {"hpc": {"targets": [{"cluster": "hpc"}]}}})


@pytest.fixture(scope="module")
def front(central, tmp_path_factory, pytestconfig):
    """The port of an nginx with the configuration that ships, its authority, and a way to start it."""
    folder, port, authority = tmp_path_factory.mktemp("nginx"), free_port(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
    ports = addresses.load(Home(central.home)).ports
    site = (pytestconfig.rootpath / "deploy/nginx/crossdock.conf").read_text()
    for shipped, ours in {
        "listen 443": f"listen 127.0.0.1:{port}",
        ":8470;": f":{ports['gateway']};",
        "/etc/crossdock/tls.crt": f"{folder}/tls.pem",
        "/etc/crossdock/tls.key": f"{folder}/tls.pem",
    }.items():
        site = site.replace(shipped, ours)
    (folder / "nginx.conf").write_text(
        f"user root root; daemon off; master_process off; pid {folder}/pid; events {{}}\n"
        f"http {{ access_log off;\n{site}}}"
    )
    nginx = conda("nginx", "nginx") / "nginx"
    return (
        port,
        folder / "ca.pem",
        lambda: server(port, nginx, "-e", folder / "error.log", "-c", folder / "nginx.conf"),
    )


def web_proxy(folder, to_port):
    debian("tinyproxy-bin")
    port = free_port()
    settings = (
        f"Port {port}\nListen 127.0.0.1\nConnectPort {to_port}\nBasicAuth ada proxysecret\nTimeout 600\n"
    )
    (folder / "tinyproxy.conf").write_text(settings)
    return port, server(port, "tinyproxy", "-d", "-c", folder / "tinyproxy.conf")


@pytest.mark.parametrize("way", ["port-443", "web-proxy"])
def test_tasks_run_though_it_only_dials_out_to_one_port(slurm_lab, login_node, central, front, tmp_path, way):
    front_port, authority, nginx = front
    crossdock, env = "crossdock/bin/crossdock launcher", {}
    with ExitStack() as exits:
        url, way_out = "https://localhost", {443: front_port}
        if way == "web-proxy":
            port, proxy = web_proxy(tmp_path, front_port)
            exits.enter_context(proxy)
            url, way_out = f"https://localhost:{front_port}", {3128: port}
            env = {"https_proxy": "http://ada:proxysecret@127.0.0.1:3128"}
        controller = slurm_lab.port + 1
        login_node.firewall = Firewall(way_out | {controller: controller})
        exits.callback(login_node.firewall.close)
        exits.callback(login_node.run, f"{crossdock} stop hpc.env")

        def join(*options):
            central.cli("cluster", "join", "hpc", "--url", url, *options, cwd=tmp_path)
            login_node.put(tmp_path / "hpc.env")

        with nginx():
            join()
            untrusting = login_node.run(f"{crossdock} start hpc.env", check=False, **env).stderr
            assert "CERTIFICATE_VERIFY_FAILED" in untrusting
            assert "CROSSDOCK_CA_FILE" in untrusting
            join("--ca-file", authority)
            login_node.run(f"{crossdock} start hpc.env", **env)
            runs_a_task(central, login_node)
        with nginx():
            runs_a_task(central, login_node)

        keeper = psutil.Process(int((login_node.home / "hpc.env.lock").read_text().split()[1]))
        assert keeper.uids().effective == login_node.uid
        listening = login_node.run("ss -Hltun").stdout.splitlines()
        assert sorted(int(line.split()[4].split(":")[1]) for line in listening) == [*way_out, controller]
        log = (login_node.home / "hpc.env.log").read_text()
        assert "proxysecret" not in log
        assert "exited" not in log


def runs_a_task(central, login_node):
    task_id = central.submit("import os; print('as', os.getuid())", "hpc")
    central.wait(task_id, "completed")
    assert f"as {login_node.uid}" in central.console(task_id)
    # Only the launcher's report frees the room.
    central.wait_released(task_id)
