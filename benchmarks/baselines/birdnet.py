"""The plain way to get BirdNET embeddings: librosa, and the TFLite interpreter on all cores, window by window.

usage: python birdnet.py AUDIO_FOLDER OUT.npy MODEL.tflite
"""

import os
import sys
from pathlib import Path

import librosa
import numpy as np
from ai_edge_litert.interpreter import Interpreter

RATE_HZ, WINDOW_SAMPLES = 48_000, 144_000
SUFFIXES = (".wav", ".flac", ".mp3", ".ogg")


def main(folder: str, out: str, model: str) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # The embedding is an inner tensor, which the interpreter would otherwise overwrite.
    interpreter = Interpreter(model, num_threads=cores, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    input_index = interpreter.get_input_details()[0]["index"]
    embedding_index = interpreter.get_output_details()[0]["index"] - 1
    embeddings = []
    for path in sorted(path for path in Path(folder).rglob("*") if path.suffix.lower() in SUFFIXES):
        samples, _ = librosa.load(path, sr=RATE_HZ)
        for start in range(0, len(samples), WINDOW_SAMPLES):
            window = librosa.util.fix_length(samples[start : start + WINDOW_SAMPLES], size=WINDOW_SAMPLES)
            interpreter.set_tensor(input_index, window[None])
            interpreter.invoke()
            embeddings.append(interpreter.get_tensor(embedding_index)[0])
    np.save(out, np.stack(embeddings))


if __name__ == "__main__":
    main(*sys.argv[1:])
