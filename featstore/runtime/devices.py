"""Which accelerators there are. Apart from the engine, whose networks take seconds to import."""

import re

import torch

from featstore.errors import UsageError


def find_devices(name: str) -> list[torch.device]:
    """The accelerators that `name` stands for; none for "cpu", or for "auto" if there are none."""
    if name == "cpu":
        return []
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    apple = [torch.device("mps")] if torch.backends.mps.is_available() else []
    if name == "auto":
        return gpus if torch.cuda.is_available() else apple
    if not re.fullmatch(r"mps|cuda(:\d+)?", name):
        raise UsageError(f"there is no device '{name}'. Choose from auto, cpu, cuda, cuda:N, mps.")
    if not (found := [device for device in gpus + apple if name in (device.type, str(device))]):
        raise UsageError(f"torch finds no '{name}' device on this machine. Use --device cpu.")
    return found
