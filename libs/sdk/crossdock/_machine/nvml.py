"""Asks NVIDIA's management library about the task's GPUs. It comes with the driver, so nothing is installed."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

LIBRARY = "libnvidia-ml.so.1"
_UUID_SIZE = 96


class _Utilization(ctypes.Structure):
    _fields_ = (("gpu", ctypes.c_uint), ("memory", ctypes.c_uint))


class _Memory(ctypes.Structure):
    _fields_ = (("total", ctypes.c_ulonglong), ("free", ctypes.c_ulonglong), ("used", ctypes.c_ulonglong))


class Reading(NamedTuple):
    """None for what the device does not tell: a MIG slice has no figure for its use."""

    use_percent: int | None
    used_bytes: int | None
    total_bytes: int | None


class Nvml:
    def __init__(self, library: str = LIBRARY) -> None:
        """Raises OSError on a machine with no working driver."""
        self._library = ctypes.CDLL(library)
        if not self._call("nvmlInit_v2"):
            raise OSError("NVML did not start")
        self._devices = self._list()

    def read(self, visible: str | None) -> list[Reading]:
        """In the order in which CUDA numbers them, given this value of CUDA_VISIBLE_DEVICES."""
        if visible is None:
            return [self._read(device) for _, device in self._devices]
        readings = []
        for name in visible.split(","):
            if (device := self._find(name.strip())) is None:
                break  # As CUDA does.
            readings.append(self._read(device))
        return readings

    def close(self) -> None:
        self._call("nvmlShutdown")

    def _list(self) -> list[tuple[str, ctypes.c_void_p]]:
        """With their UUIDs. One that this job may not open is left out, as CUDA does not number it either."""
        count, devices = ctypes.c_uint(), []
        self._call("nvmlDeviceGetCount_v2", ctypes.byref(count))
        for index in range(count.value):
            device, uuid = ctypes.c_void_p(), ctypes.create_string_buffer(_UUID_SIZE)
            if self._call("nvmlDeviceGetHandleByIndex_v2", ctypes.c_uint(index), ctypes.byref(device)):
                self._call("nvmlDeviceGetUUID", device, uuid, ctypes.c_uint(_UUID_SIZE))
                devices.append((uuid.value.decode(errors="replace"), device))
        return devices

    def _find(self, name: str) -> ctypes.c_void_p | None:
        if name.isdecimal():
            return self._devices[int(name)][1] if int(name) < len(self._devices) else None
        if name.startswith("MIG-"):
            device = ctypes.c_void_p()
            found = self._call("nvmlDeviceGetHandleByUUID", name.encode(), ctypes.byref(device))
            return device if found else None
        matches = [device for uuid, device in self._devices if name and uuid.startswith(name)]
        return matches[0] if len(matches) == 1 else None

    def _read(self, device: ctypes.c_void_p) -> Reading:
        use, memory = _Utilization(), _Memory()
        percent = use.gpu if self._call("nvmlDeviceGetUtilizationRates", device, ctypes.byref(use)) else None
        if self._call("nvmlDeviceGetMemoryInfo", device, ctypes.byref(memory)):
            return Reading(percent, memory.used, memory.total)
        return Reading(percent, None, None)

    def _call(self, name: str, *arguments: object) -> bool:
        function = getattr(self._library, name, None)
        return function is not None and function(*arguments) == 0
