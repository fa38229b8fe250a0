"""CSV and Parquet: the same columns, with a row for each answer."""

import itertools
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np

from featstore import csv_cell, first_line, printable
from heads.prediction.rows import Prediction

COLUMNS = {"segment": ["file", "start_s", "end_s", "label", "score"], "recording": ["file", "label", "score"]}
EXTRA_COLUMNS = ["head", "clock_time", "recorder"]
NUMBERS = {"start_s": "float64", "end_s": "float64", "score": "float32"}
PARQUET_MARK = {b"written_by": b"heads predict"}
BLOCK_ROWS = 1 << 16
SCORE_STEPS = 10_000
Block = dict[str, list]


def extras(prediction: Prediction) -> Block:
    """The further columns that apply to this run."""
    start_time, recorder = prediction.origin.start_time, prediction.origin.recorder
    values = (
        prediction.head,
        None if start_time is None else prediction.clock_times(),
        None if recorder is None else [recorder] * len(prediction.label),
    )
    return {name: cells for name, cells in zip(EXTRA_COLUMNS, values, strict=True) if cells is not None}


_time_cell = lru_cache(maxsize=1 << 16)(repr)  # files share their times, and printing a float is slow


@lru_cache(maxsize=1)
def _score_cells() -> np.ndarray:
    return np.array([repr(step / SCORE_STEPS) for step in range(SCORE_STEPS + 1)], object)


@lru_cache(maxsize=8)
def _span_cells(start_s: bytes, end_s: bytes) -> list[str]:
    """Recorders on a schedule give file after file with the very same times."""
    cells = (map(_time_cell, np.frombuffer(times_s).tolist()) for times_s in (start_s, end_s))
    return list(map(",".join, zip(*cells, strict=True)))


def write_csv(predictions: Iterable[Prediction], per: str, stream: BinaryIO) -> None:
    """Rows are joined here, because the csv module takes longer over one than a head does."""
    further_names = None
    for found in predictions:
        further = extras(found)
        if further_names is None:
            further_names = list(further)
            stream.write(_csv_header(per, further_names))
        if not found.label:
            continue
        scores = _score_cells()[np.rint(found.score.astype(float) * SCORE_STEPS).astype(int)].tolist()
        columns: list[Iterable[str]] = [map(csv_cell, found.label), scores]
        if per == "segment":
            columns.insert(0, _span_cells(*(np.asarray(t, float).tobytes() for t in (found.start_s, found.end_s))))
        for name in further_names:
            cells = further.get(name) or [""] * len(scores)
            columns.append(cells if name == "clock_time" else map(csv_cell, cells))
        file, rests = f"{csv_cell(found.file)},", map(",".join, zip(*columns, strict=True))
        stream.write((file + f"\n{file}".join(rests) + "\n").encode())
    if further_names is None:
        stream.write(_csv_header(per, []))


def _csv_header(per: str, further_names: list[str]) -> bytes:
    return (",".join(COLUMNS[per] + further_names) + "\n").encode()


def is_our_csv(path: Path) -> bool:
    """Not once somebody has added a column of their own."""
    return [name for name in first_line(path).split(",") if name not in EXTRA_COLUMNS] in COLUMNS.values()


def _blocks(predictions: Iterable[Prediction], per: str) -> Iterator[Block]:
    """Columns over whole files. There is always one block, so that an empty table has its header."""
    block: Block = {name: [] for name in COLUMNS[per]}
    for index, found in enumerate(predictions):
        columns = {"file": [found.file] * len(found.label), "label": found.label, "score": found.score.tolist()}
        columns |= {"start_s": found.start_s.tolist(), "end_s": found.end_s.tolist()}
        further = extras(found)
        if index == 0:
            block |= {name: [] for name in further}
        columns |= further
        for name, cells in block.items():
            cells += columns.get(name) or [""] * len(found.label)
        if len(block["file"]) >= BLOCK_ROWS:
            yield block
            block = {name: [] for name in block}
    yield block


def write_parquet(predictions: Iterable[Prediction], per: str, stream: BinaryIO) -> None:
    import pyarrow.parquet

    def table(block: Block) -> pyarrow.Table:
        schema = pyarrow.schema([(name, NUMBERS.get(name, "string")) for name in block], PARQUET_MARK)
        return pyarrow.table({name: cells if name in NUMBERS else text(cells) for name, cells in block.items()}, schema)

    def text(cells: list[str]) -> list[str | None]:
        return list(map({cell: printable(cell) or None for cell in set(cells)}.get, cells))

    tables = map(table, _blocks(predictions, per))
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(stream, first.schema, compression="zstd") as writer:
        for rows in filter(len, itertools.chain([first], tables)):
            writer.write_table(rows)


def is_our_parquet(path: Path) -> bool:
    import pyarrow.parquet

    try:
        schema = pyarrow.parquet.read_schema(path)
    except pyarrow.ArrowInvalid:
        return False
    known = {*COLUMNS["segment"], *EXTRA_COLUMNS}
    return PARQUET_MARK.items() <= (schema.metadata or {}).items() and known.issuperset(schema.names)
