"""Fitting a sweep's heads, and keeping each result on disk so that an interrupted sweep goes on where it was."""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy

from featstore import Store, imagenet_layer, replacing
from heads.data.dataset import Dataset, read_features
from heads.data.examples import Examples
from heads.data.splits import Split
from heads.models.model import Model
from heads.models.network import count_parameters
from heads.sweeps.grid import Configuration
from heads.training.fit import FITTING_VERSION, Sample, fit

Outcome = dict[str, np.ndarray]  # "logits" of the test examples, "parameters" and "ms_per_sample"


@dataclass
class Runner:
    store: Store
    examples: Examples
    split: Split
    folder: Path | None
    device: str
    _features: dict[str, np.ndarray] = field(default_factory=dict)
    _absent_features: dict[str, np.ndarray] = field(default_factory=dict)
    _digests: dict[str, bytes] = field(default_factory=dict)
    _outcomes: dict[str, Outcome] = field(default_factory=dict)

    def data(self, entries: tuple[str, ...]) -> Dataset:
        absent = self.examples.absent
        for entry in set(entries) - self._features.keys():
            self._features[entry] = np.ascontiguousarray(read_features(self.store, entry, self.examples.row))
            self._digests[entry] = hashlib.sha256(self._features[entry].data).digest()
            if absent:
                self._absent_features[entry] = read_features(self.store, entry, absent.row)
                self._digests[entry] += hashlib.sha256(self._absent_features[entry].tobytes()).digest()
        denied = Dataset(absent, [self._absent_features[entry] for entry in entries]) if absent else None
        return Dataset(self.examples, [self._features[entry] for entry in entries], absent=denied)

    def _key(self, configuration: Configuration, sample: Sample) -> str:
        """A digest of all that a result depends on, so that a stale one is never taken up."""
        self.data(configuration.entries)
        settings = [FITTING_VERSION, asdict(configuration.design), configuration.imagenet_outputs, sample.seed]
        digest = hashlib.sha256(json.dumps(settings).encode())
        for part in (sample.rows, self.split.test, self.examples.label, self.examples.group):
            digest.update(part.tobytes() + b"|")
        if self.examples.absent:
            digest.update(sample.absent.tobytes() + b"|" + self.examples.absent.label.tobytes())
        digest.update(b"".join(self._digests[entry] for entry in configuration.entries))
        return digest.hexdigest()[:32]

    def outcome(self, configuration: Configuration, sample: Sample) -> Outcome | None:
        key = self._key(configuration, sample)
        if key not in self._outcomes and self.folder and (path := self.folder / f"{key}.safetensors").exists():
            self._outcomes[key] = safetensors.numpy.load_file(path)
        return self._outcomes.get(key)

    def fit_missing(self, configurations: list[Configuration], samples: list[Sample]) -> Iterator[Configuration]:
        """Yields each configuration once all its results are there."""
        # Sample sizes beyond what the classes have give the same sample, which is fitted once.
        samples = list({(s.rows.tobytes(), s.seed, s.absent.tobytes()): s for s in samples}.values())
        alike = defaultdict(list)
        for configuration in configurations:
            missing = tuple(i for i, sample in enumerate(samples) if self.outcome(configuration, sample) is None)
            alike[configuration.entries, configuration.imagenet_outputs, missing].append(configuration)
        for (entries, _, missing), group in alike.items():
            if not missing:
                yield from group
                continue
            wanted, test = [samples[index] for index in missing], self.data(entries)[self.split.test]
            for configuration, models in zip(group, self.fit(group, wanted), strict=True):
                for sample, model in zip(wanted, models, strict=True):
                    self._keep(self._key(configuration, sample), model, test)
                yield configuration

    def fit(self, group: list[Configuration], samples: list[Sample]) -> Iterator[list[Model]]:
        """`group` differs only in its designs."""
        entries, layers = group[0].entries, {}
        for index, entry in enumerate(entries if group[0].imagenet_outputs else ()):
            layers[f"branch{index}.projection"], layers[f"branch{index}.offset"] = imagenet_layer(
                self.store.signature(entry)
            )
        designs = [configuration.design for configuration in group]
        return fit(self.data(entries), samples, designs, literal_preparation=layers, device=self.device)

    def _keep(self, key: str, model: Model, test: Dataset) -> None:
        start = time.perf_counter()
        logits = model.logits(test.features)
        self._outcomes[key] = {
            "ms_per_sample": np.array(1000 * (time.perf_counter() - start) / len(test)),
            "parameters": np.array(count_parameters(model.parameters)),
            "logits": logits,
        }
        if self.folder:
            with replacing(self.folder / f"{key}.safetensors") as scratch:
                scratch.write_bytes(safetensors.numpy.save(self._outcomes[key]))
