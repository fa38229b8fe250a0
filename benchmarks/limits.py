"""What the machine can do at best, measured in the same run: start-up, matrix peak, decode rate and disk."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
from onnx import TensorProto, helper, numpy_helper
from timing import ROOT, timed

from featstore.audio import signals
from featstore.audio.find import find_audio
from featstore.audio.windows import windows_of
from featstore.cores import usable_cpus
from featstore.extraction.selection import build_backbones
from featstore.store.read import Store

SIDE = 1024
Limit = dict[str, float]  # seconds for each thing that the job cannot do without


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


@cache
def start_s() -> float:
    """Python with NumPy."""
    return min(timed("python -c 'import numpy'", ROOT).seconds for _ in range(3))


@cache
def peak_per_s(precision: str) -> float:
    """Operations a second in a large matrix product on every core, in "fp32" or "int8"."""
    operator, left, right, out = {
        "fp32": ("MatMul", np.float32, np.float32, TensorProto.FLOAT),
        "int8": ("MatMulInteger", np.uint8, np.int8, TensorProto.INT32),
    }[precision]
    x, weights = np.ones((SIDE, SIDE), left), numpy_helper.from_array(np.ones((SIDE, SIDE), right), "w")
    ends = [("x", helper.np_dtype_to_tensor_dtype(x.dtype)), ("y", out)]
    given, result = ([helper.make_tensor_value_info(name, kind, x.shape)] for name, kind in ends)
    graph = helper.make_graph([helper.make_node(operator, ["x", "w"], ["y"])], "peak", given, result, [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    calls = 20 * usable_cpus()
    with ThreadPoolExecutor(usable_cpus()) as pool:

        def multiply() -> list:
            return list(pool.map(lambda _: len(session.run(None, {"x": x})), range(calls)))

        return 2 * SIDE**3 * calls / min(seconds_of(multiply) for _ in range(3))


def matrix_s(operations: float, precision: str = "fp32") -> float:
    return operations / peak_per_s(precision)


def decode_s(folder: Path) -> float:
    """libsndfile alone, with its work spread evenly over the cores."""
    start, buffer = time.thread_time(), np.empty(1 << 20, np.float32)
    for path in find_audio([folder]):
        with soundfile.SoundFile(path) as file:
            while file.buffer_read_into(buffer, "float32"):
                pass
    return (time.thread_time() - start) / usable_cpus()


def network_operations(store: Store, backbone: str) -> int:
    """The multiplications and additions of a backbone's networks, for one segment."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    window_s, stored = store.grid.window_s, {entry: store.signature(entry) for entry in store.entries}
    (built,) = build_backbones([backbone], window_s, {}, stored, "the store")
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        windows = windows_of(signals.probe(window_s), window_s, built.views)[:1]
        built.encode(windows, lambda network, inputs: network.build()(torch.tensor(inputs)).numpy())
    return counter.get_total_flops()


def extraction(audio: Path, store: Store) -> Limit:
    networks = [(network_operations(store, name), store.signature(name).precision) for name in store.backbones]
    return {"decode": decode_s(audio), "matrix": store.segment_count * sum(matrix_s(*each) for each in networks)}


def read_s(path: Path) -> float:
    """A file, or every file in a folder, from the page cache as the commands have it."""
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    return seconds_of(lambda: sum(len(file.read_bytes()) for file in files))


def copy_s(folder: Path) -> float:
    """Its files, end to end, into one that is then on the disk itself."""
    with tempfile.TemporaryFile(dir=folder.parent) as target:

        def copy() -> None:
            for path in filter(Path.is_file, folder.rglob("*")):
                with path.open("rb") as source:
                    shutil.copyfileobj(source, target, 1 << 21)
            target.flush()
            os.fsync(target.fileno())

        return seconds_of(copy)
