"""Runs a command where it reaches nothing but the given addresses. For any user, with any Python.

python3 confined.py HOST:PORT... -- COMMAND...
"""

import ctypes
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000


def main(addresses, command):
    inner, outer = socket.socketpair()
    owner = os.getpid()
    if (child := os.fork()) == 0:
        if os.fork() == 0:  # Not the command's child, which a runner would end.
            inner.close()
            _lead_out(outer, addresses, owner)
        os._exit(0)
    os.waitpid(child, 0)
    _leave_the_network({host for host, _ in addresses})
    listeners = [socket.create_server(address, backlog=256) for address in addresses]
    socket.send_fds(inner, [b"listeners"], [each.fileno() for each in listeners])
    os.execvp(command[0], command)


def _leave_the_network(hosts):
    user, group = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_NETWORK | (_NEW_USER if user else 0)):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    if user:  # As root of the new namespace, so that `ip` keeps the right to set it up.
        for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
            Path("/proc/self", name).write_text(text)
    steps = ["link set lo up", *(f"address add {host}/32 dev lo" for host in hosts - {"127.0.0.1"})]
    program = shutil.which("ip", path="/usr/sbin:/usr/bin:/sbin:/bin")
    subprocess.run([program, "-batch", "-"], input="\n".join(steps) + "\n", text=True, check=True)


def _lead_out(channel, addresses, owner):
    """From outside, for as long as the command lives."""
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    descriptors = socket.recv_fds(channel, 16, len(addresses))[1]
    for descriptor, address in zip(descriptors, addresses, strict=True):
        _in_background(_accept, socket.socket(fileno=descriptor), address)
    while os.path.exists(f"/proc/{owner}"):
        time.sleep(0.5)


def _accept(listener, address):
    while True:
        _in_background(_join, listener.accept()[0], address)


def _join(near, address):
    with near, suppress(OSError), socket.create_connection(address) as far:
        for each in (near, far):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = _in_background(_copy, far, near)
        _copy(near, far)
        back.join()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(2**20):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


if __name__ == "__main__":
    end = sys.argv.index("--")
    main(
        [(each.rpartition(":")[0], int(each.rpartition(":")[2])) for each in sys.argv[1:end]],
        sys.argv[end + 1 :],
    )
