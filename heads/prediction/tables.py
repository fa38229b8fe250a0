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


def _blocks(predictions: Iterable[Prediction], per: str, least_rows: int) -> Iterator[Block]:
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
        if len(block["file"]) >= least_rows:
            yield block
            block = {name: [] for name in block}
    yield block


_time_cell = lru_cache(maxsize=1 << 16)(repr)  # files share their times, and printing a float is slow


@lru_cache(maxsize=1)
def _score_cells() -> np.ndarray:
    return np.array([repr(step / SCORE_STEPS) for step in range(SCORE_STEPS + 1)], object)


def _csv_cells(name: str, cells: list) -> Iterable[str]:
    if name == "score":
        return _score_cells()[(np.array(cells) * SCORE_STEPS).round().astype(int)].tolist()
    return cells if name == "clock_time" else map(_time_cell if name in NUMBERS else csv_cell, cells)


def write_csv(predictions: Iterable[Prediction], per: str, stream: BinaryIO) -> None:
    """Rows are joined here, because the csv module takes longer over one than a head does."""
    for index, block in enumerate(_blocks(predictions, per, 1 if stream.isatty() else 1024)):
        rows = zip(*itertools.starmap(_csv_cells, block.items()), strict=True)
        stream.write("\n".join([*[",".join(block)] * (index == 0), *map(",".join, rows), ""]).encode())


def is_our_csv(path: Path) -> bool:
    """Not once somebody has added a column of their own."""
    return [name for name in first_line(path).split(",") if name not in EXTRA_COLUMNS] in COLUMNS.values()


def write_parquet(predictions: Iterable[Prediction], per: str, stream: BinaryIO) -> None:
    import pyarrow.parquet

    def table(block: Block) -> pyarrow.Table:
        schema = pyarrow.schema([(name, NUMBERS.get(name, "string")) for name in block], PARQUET_MARK)
        return pyarrow.table({name: cells if name in NUMBERS else text(cells) for name, cells in block.items()}, schema)

    def text(cells: list[str]) -> list[str | None]:
        return list(map({cell: printable(cell) or None for cell in set(cells)}.get, cells))

    tables = map(table, _blocks(predictions, per, BLOCK_ROWS))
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
