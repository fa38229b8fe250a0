"""The main job through the Python API: class folders in, a head, predictions and a report out. `make demo` runs it.

usage: python examples/end_to_end.py AUDIO_FOLDER
"""

import hashlib
import logging
import sys
from pathlib import Path

import featstore
import heads

logging.basicConfig(format="%(message)s")
for name in ("featstore", "heads"):
    logging.getLogger(name).setLevel(logging.INFO)

audio = Path(sys.argv[1]).expanduser().resolve()
out = Path("demo", f"{audio.name}-{hashlib.sha256(bytes(audio)).hexdigest()[:6]}")  # one store for each folder
store, head = out / "features.zarr", out / "head"

try:
    for path, reason in featstore.extract(audio, store, progress=True).skipped.items():
        print(f"Skipped {path}: {reason}.")
    metrics = heads.train(store, labels=audio, out=head).metrics
    heads.write_predictions(heads.predict(store=store, head=head), out / "predictions.csv")
except featstore.UsageError as error:
    sys.exit(f"Error: {error}")

if metrics["evaluation"]:
    print(f"Named correctly: {metrics['recording']['accuracy']:.0%} of the recordings, by {metrics['evaluation']}.")
print(f"Wrote {out / 'predictions.csv'}.")
print(f"Open {head / 'report.html'}")
