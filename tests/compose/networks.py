"""A Compose project's networks, made of namespaces and bridges. None has a route to this machine or beyond it."""

import ctypes
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

_CLONE_NEWNET = 0x40000000


class Networks:
    def __init__(self, config, exits: ExitStack):
        self._exits = exits
        self._addresses = {name: {} for name in config["services"]}
        switch = self._add("switch")
        for number in range(len(config["networks"])):
            _ip(switch, f"link add br{number} up type bridge")
        for host, (name, service) in enumerate(config["services"].items(), start=2):
            own = self._add(name)
            for network in service.get("networks", ()):
                number = list(config["networks"]).index(network)
                address = self._addresses[name][network] = f"10.165.{number}.{host}"
                link = (
                    f"link add v{number}-{host} up master br{number} type veth peer eth{number} netns {own}"
                )
                _ip(switch, link)
                _ip(own, f"address add {address}/24 dev eth{number}", f"link set eth{number} up")

    def path(self, name):
        return f"/run/netns/{_namespace(name)}"

    def hosts(self, name):
        """As an engine's DNS, it knows only those that share a network with the container."""
        lines = ["127.0.0.1 localhost"]
        for other, addresses in self._addresses.items():
            lines += [f"{addresses[each]} {other}" for each in self._addresses[name] if each in addresses][:1]
        return "\n".join(lines) + "\n"

    def connect(self, name, port, origin=None):
        """From the container `origin`, or as a published port does: to the container's address, not its loopback."""
        own = self._addresses[name]
        address = next((own[each] for each in self._addresses[origin or name] if each in own), None)
        connection = self._socket(origin or name)
        try:
            connection.connect((address or next(iter(own.values())), port))
        except OSError:
            connection.close()
            raise
        return connection

    def publish(self, name, port):
        listener = socket.create_server((port["host_ip"], int(port["published"])))
        self._forward(listener, lambda: self.connect(name, port["target"]))

    def answer_for(self, name, port, local_port):
        """Let a server on this machine's loopback take the container's place."""
        listener = self._socket(name)
        listener.bind(("0.0.0.0", port))
        listener.listen()
        self._forward(listener, lambda: socket.create_connection(("127.0.0.1", local_port)))

    def _add(self, name):
        subprocess.run(["ip", "netns", "add", _namespace(name)], check=True)
        self._exits.callback(subprocess.run, ["ip", "netns", "delete", _namespace(name)], check=True)
        _ip(_namespace(name), "link set lo up")
        return _namespace(name)

    def _socket(self, name):
        def make():
            with open(self.path(name)) as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), "setns failed")
            return socket.socket()

        with ThreadPoolExecutor(1) as passing_thread:
            return passing_thread.submit(make).result()

    def _forward(self, listener, dial):
        def accept():
            with suppress(OSError):
                while True:
                    _in_background(_join, listener.accept()[0], dial)

        self._exits.enter_context(listener)
        self._exits.callback(listener.shutdown, socket.SHUT_RDWR)
        _in_background(accept)


def _namespace(name):
    return f"compose-{os.getpid()}-{name}"


def _ip(namespace, *commands):
    subprocess.run(
        ["ip", "-netns", namespace, "-batch", "-"], input="\n".join(commands), text=True, check=True
    )


def _in_background(work, *args):
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread


def _join(near, dial):
    with suppress(OSError), near, dial() as far:
        back = _in_background(_copy, far, near)
        _copy(near, far)
        back.join()


def _copy(source, sink):
    with suppress(OSError):
        while piece := source.recv(2**16):
            sink.sendall(piece)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
