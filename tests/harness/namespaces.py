"""A network namespace with only loopback, for programs that would call out."""

import ctypes
import os
import subprocess
from contextlib import contextmanager

import pytest

_CLONE_NEWNET = 0x40000000
_OWN = "/proc/thread-self/ns/net"
_libc = ctypes.CDLL(None, use_errno=True)


class Namespace:
    def __init__(self, descriptor):
        self._descriptor = descriptor
        self.path = f"/proc/{os.getpid()}/fd/{descriptor}"

    @contextmanager
    def entered(self):
        """By this thread, and so by every socket, thread and process that it makes meanwhile."""
        with _coming_back():
            _join(self._descriptor)
            yield


@contextmanager
def no_route_out():
    """Skips the test where none can be made."""
    with _coming_back():
        if not hasattr(_libc, "unshare") or _libc.unshare(_CLONE_NEWNET):
            pytest.skip("this machine denies network namespaces")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        # With 127.0.0.1 alone, the resolver tells programs that the machine has no IPv4.
        subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
        descriptor = os.open(_OWN, os.O_RDONLY)
    try:
        yield Namespace(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _coming_back():
    if not os.path.exists(_OWN):
        pytest.skip("network namespaces need Linux")
    before = os.open(_OWN, os.O_RDONLY)
    try:
        yield
    finally:
        if os.stat(_OWN).st_ino != os.fstat(before).st_ino:
            _join(before)
        os.close(before)


def _join(descriptor):
    if _libc.setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter the network namespace")
