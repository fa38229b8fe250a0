"""What every device offers: spans in, arrays out."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featstore.arrays import Array
from featstore.audio.cut import Span
from featstore.audio.windows import View, Windows
from featstore.backbones.base import Backbone, RunNetwork
from featstore.backbones.denoised import activity_db
from featstore.backbones.spectra import BIRD_BAND
from featstore.cores import usable_cpus
from featstore.errors import UsageError

ACTIVITY = "segments/activity"
MOST_WORKERS = 256
Encoded = dict[str, np.ndarray]  # by the array's path in the store


@dataclass(frozen=True)
class Work:
    """What to compute for each segment."""

    window_s: float
    encoders: tuple[tuple[Backbone, str], ...]  # each with its precision
    extra_arrays: frozenset[str] = frozenset()  # such as "beats/map"; features always come

    @property
    def views(self) -> list[View]:
        needed = [view for backbone, _ in self.encoders for view in backbone.views]
        return list(dict.fromkeys([View(BIRD_BAND.rate_hz, self.window_s), *needed]))

    def compute(self, windows: Windows, runner: Callable[[Backbone, str], RunNetwork]) -> dict[str, Array]:
        computed = {ACTIVITY: activity_db(windows)}
        for backbone, precision in self.encoders:
            for entry, arrays in backbone.encode(windows, runner(backbone, precision)).items():
                for name, values in arrays.items():
                    if name == "features" or f"{entry}/{name}" in self.extra_arrays:
                        computed[f"{entry}/{name}"] = values
        return computed


class Engine(ABC):
    device: str
    fast_precision: str
    workers: int

    @abstractmethod
    def submit(self, work: Work, span: Span) -> Future[Encoded]:
        """Start encoding, after waiting while the device has enough to do. Entries come back as float16."""

    @abstractmethod
    def unload(self, backbone: Backbone, precision: str) -> None:
        """Free networks that will not be used again."""

    @abstractmethod
    def close(self) -> None: ...

    def encode(self, work: Work, span: Span) -> Encoded:
        return self.submit(work, span).result()


def open_engine(device: str, workers: int | None) -> Engine:
    """`device` is auto, cpu, cuda (every visible GPU), cuda:N or mps."""
    workers = usable_cpus() if workers is None else workers
    if not 1 <= workers <= MOST_WORKERS:
        raise UsageError(f"{workers} workers is out of range. Give --workers from 1 to {MOST_WORKERS}.")
    device = device.lower()
    if device != "cpu" and (device != "auto" or _may_have_accelerator()):
        from featstore.runtime.devices import find_devices

        if devices := find_devices(device):
            from featstore.runtime.accelerator import AcceleratorEngine

            return AcceleratorEngine(devices, workers)
    from featstore.runtime.cpu import CpuEngine

    return CpuEngine(workers)


def _may_have_accelerator() -> bool:
    """Asking torch costs its import, so look for a driver first."""
    drivers: Iterable[str] = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd", "C:/Windows/System32/nvcuda.dll")
    return sys.platform == "darwin" or any(Path(driver).exists() for driver in drivers)
