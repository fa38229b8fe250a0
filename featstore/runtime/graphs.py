"""Networks as cached ONNX graphs, run one segment and one thread to a call."""

import logging
import platform
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from featstore.audio import signals
from featstore.audio.windows import windows_of
from featstore.backbones.base import Backbone, Network
from featstore.files import cache_folder, digest, replacing

log = logging.getLogger("featstore")
GRAPH_VERSION = 2  # raise it when the export or the calibration changes
_LOADING = threading.RLock()  # torch exports one model at a time


def _run_rows(session: onnxruntime.InferenceSession, inputs: np.ndarray) -> np.ndarray:
    # A call for each segment: int8 ranges found at run time then cannot depend on the batch.
    outputs = [session.run(None, {"input": row[None]})[0] for row in inputs]
    return outputs[0] if len(outputs) == 1 else np.concatenate(outputs)


def int8_products_saturate() -> bool:
    """x86 without VNNI adds pairs of products in 16 bits, so its weights must keep to 7."""
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return platform.machine().lower() in ("x86_64", "amd64") and not features.get("AVX512VNNI")


class Graphs:
    """Runs one backbone's networks at one precision."""

    def __init__(self, backbone: Backbone, window_s: float, precision: str) -> None:
        self.backbone, self.window_s, self.precision = backbone, window_s, precision
        self._loaded: dict[Network, Callable[[np.ndarray], np.ndarray]] = {}

    def __call__(self, network: Network, inputs: np.ndarray) -> np.ndarray:
        if network not in self._loaded:
            with _LOADING:
                if network not in self._loaded:
                    self._loaded[network] = self._load(network, inputs[:1])
        return self._loaded[network](inputs)

    def _load(self, network: Network, example: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        if network.open_on_cpu:
            return network.open_on_cpu()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        path = self._graph(network, example, self.precision)
        slower = ["SkipLayerNormFusion"]  # than the two operations that it replaces
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"], disabled_optimizers=slower)
        return partial(_run_rows, session)

    def _graph(self, network: Network, example: np.ndarray, precision: str) -> Path:
        seven_bits = int8_products_saturate()
        identity = [GRAPH_VERSION, network.recipe, example.shape]
        if precision == "int8":
            identity += [seven_bits, list(self.backbone.recipes.values())]
        path = cache_folder() / f"{network.recipe['model']}-{precision}-{digest(identity)[:24]}.onnx"
        if path.exists():
            return path

        from featstore.runtime import export

        module = None if (precision, network.int8) == ("int8", "static") else network.build()
        log.info("Preparing %s in %s for this machine (first use only).", network.recipe["model"], precision)
        with replacing(path) as scratch:
            if module is None:
                float_path, examples = self._graph(network, example, "fp32"), self._calibration_inputs(network)
                export.static_int8(float_path, examples, scratch, seven_bit_weights=seven_bits)
            elif precision == "int8":
                export.dynamic_int8(module, example, scratch, seven_bit_weights=seven_bits)
            else:
                export.float32(module, example, scratch)
        return path

    def _calibration_inputs(self, network: Network) -> list[np.ndarray]:
        """What the network is fed when the backbone runs, in float32, on generated signals."""
        exact, fed = Graphs(self.backbone, self.window_s, "fp32"), defaultdict(list)

        def record(called: Network, inputs: np.ndarray) -> np.ndarray:
            fed[called].append(inputs)
            return exact(called, inputs)

        windows = windows_of(signals.calibration(self.window_s), self.window_s, self.backbone.views)
        for single in windows.one_by_one():
            self.backbone.encode(single, record)
        return fed[network]
