"""Exact and indexed ranking, on stores of made-up features."""

import os
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import featstore
from featstore import Grid, Recording, Searcher, Signature, Store, UsageError
from featstore.similar import cache, index, screen
from featstore.similar.similarity import Similarity
from featstore.store.write import Writer, create_store

WIDTH, ENTRY = 48, "made-up"


@pytest.fixture(autouse=True)
def small_index(tmp_path, monkeypatch):
    """Several parts, and fewer axes than features, as in a large store."""
    monkeypatch.setenv("FEATSTORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "PART_ROWS", 1024)
    monkeypatch.setattr(index, "AXES", 32)


def sounds(count, seed, kinds=30):
    """Rows around a few centres, with an offset and unequal scales, as an encoder's have."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng([seed, 1])
    centres, scales = fixed.standard_normal((kinds, WIDTH)), fixed.uniform(0.2, 3, WIDTH)
    rows = centres[rng.integers(kinds, size=count)] + 0.4 * rng.standard_normal((count, WIDTH))
    return (2 + scales * rows).astype(np.float16)


def add(path, blocks, hop_s=3.0, valid=True, entries=(ENTRY,)):
    if not path.exists():
        create_store(path, Grid(3.0, hop_s))
    writer = Writer(Store(path))
    for entry in [entry for entry in entries if entry not in writer.attributes["entries"]]:
        writer.add_entry(entry, Signature(entry, {}, "fp32", {}, sounds(2, 0)), sounds(2, 0))
    for block in blocks:
        first, start_s = writer.segment_count, (hop_s * np.arange(len(block))).round(6)
        start_s[-1] -= 0.5 * hop_s * (len(block) > 1)  # moved back to end with the file
        columns = {"segments/start_s": start_s, "segments/end_s": start_s + 3, "segments/activity": start_s}
        writer.write_rows(first, columns | {f"{entry}/features": block for entry in entries})
        facts = (uuid.uuid4().hex, 1, 1, start_s[-1] + 3, 32_000, 1, "", "", first, len(block))
        writer.append_recording(Recording(f"{len(writer.recordings)}.wav", *facts), entries if valid else [])
    writer.commit()
    return path


@pytest.fixture
def path(tmp_path):
    return add(tmp_path / "s.zarr", np.split(sounds(3000, 1), 30))


def obvious_scores(rows, query):
    rows, query = rows.astype(float), query.astype(float)
    if len(rows) >= 20:
        rows, query = rows - rows.mean(axis=0), query - rows.mean(axis=0)
        _, sizes, axes = np.linalg.svd(rows, full_matrices=False)
        rows, query = (values @ axes.T * np.clip(sizes[6] / sizes, 0.5**0.5, 1) for values in (rows, query))
    return rows @ query / np.linalg.norm(rows, axis=1) / np.linalg.norm(query)


def obvious_list(store, scores, top, per_recording):
    segments, taken, starts_s = store.segments, [], {}
    for row in np.argsort(-scores, kind="stable"):
        others_s = starts_s.setdefault(segments.recording[row], [])
        if len(others_s) != per_recording and (abs(segments.start_s[row] - np.array(others_s)) > 2.999).all():
            taken.append(row)
            others_s.append(segments.start_s[row])
    return taken[:top]


def check_index(path, queries, **options):
    indexed, exact = Searcher(path, index_from=0), Searcher(path, index_from=None)
    for query in queries:
        found, right = (searcher.by_features(query, **{"top": 10} | options) for searcher in (indexed, exact))
        assert [hit.row for hit in found] == [hit.row for hit in right]
        assert [hit.score for hit in found] == pytest.approx([hit.score for hit in right], abs=1e-5)


def parts(path):
    return set(cache.index_folder(Store(path), ENTRY).glob("*.faiss"))


@pytest.mark.parametrize(("hop_s", "screen_from"), [(3.0, 0), (0.7, 0), (0.7, 10_000)])
def test_exact_search_is_the_obvious_one(tmp_path, monkeypatch, hop_s, screen_from):
    monkeypatch.setattr("featstore.similar.exact.SCREEN_FROM", screen_from)
    monkeypatch.setattr("featstore.store.read.READ_BYTES", 10_000)
    monkeypatch.setattr("featstore.similar.similarity.PIECE_VALUES", 2_000)
    rows, query = sounds(1500, 1, kinds=12), sounds(1, 2, kinds=12)[0]
    searcher, scores = Searcher(add(tmp_path / "s.zarr", np.split(rows, 15), hop_s)), obvious_scores(rows, query)
    for top, per_recording in ((1, None), (40, None), (8, 1), (40, 2), (10_000, None)):
        hits = searcher.by_features(query, top=top, per_recording=per_recording)
        assert [hit.score for hit in hits] == pytest.approx([scores[hit.row] for hit in hits], abs=1e-4)
        assert {hit.row for hit in hits} == set(obvious_list(searcher.store, scores, top, per_recording))
        assert hits == sorted(hits, key=lambda hit: -hit.score)


def test_the_screen_passes_every_row_that_reaches_the_score_and_few_others():
    similarity = Similarity.fit(rows := sounds(2000, 1))
    for target in similarity.unit(sounds(10, 2))[:, None]:
        scores = similarity.unit(rows) @ target[0]
        for least in (0.1, 0.4, scores.max()):
            passed = screen.may_reach(least, similarity, target, rows)
            assert passed[scores >= least].all() and not passed[scores < least / 1.5].any()


@pytest.mark.parametrize("index_from", [None, 0])
@pytest.mark.parametrize("count", [1, 2, 5, 20])
def test_tiny_stores(tmp_path, count, index_from):
    rows = sounds(count, 1)
    hits = Searcher(add(tmp_path / "s.zarr", rows[:, None]), index_from=index_from).by_features(rows[0])
    assert len(hits) == count and (hits[0].row, hits[0].score) == (0, pytest.approx(1, abs=1e-4))


@pytest.mark.parametrize("distinct", [1, 3])
def test_a_store_of_repeated_rows(tmp_path, distinct):
    rows = np.tile(sounds(distinct, 1), (30, 1))
    hits = Searcher(add(tmp_path / "s.zarr", rows[:, None])).by_features(rows[0], top=100)
    assert sorted(hit.row for hit in hits if hit.score > 0.999) == list(range(0, len(rows), distinct))


@pytest.mark.parametrize("index_from", [None, 0])
def test_the_limit_holds_when_one_recording_has_thousands_of_the_best_rows(path, index_from):
    query = sounds(1, 2)[0]
    add(path, [query + np.random.default_rng(0).normal(0, 0.1, (4000, WIDTH)).astype(np.float16)])
    every = Searcher(path, index_from=None).by_features(query, top=10_000)
    assert {hit.file for hit in every[:3000]} == {"30.wav"}
    best_two = [hit.row for file in {hit.file for hit in every} for hit in [h for h in every if h.file == file][:2]]
    found = Searcher(path, index_from=index_from).by_features(query, top=20, per_recording=2)
    assert [hit.row for hit in found] == [hit.row for hit in every if hit.row in best_two][:20]


def test_the_index_agrees_on_overlapping_windows(tmp_path):
    path = add(tmp_path / "s.zarr", np.split(sounds(6000, 1), 60), hop_s=1.0)
    for options in ({}, {"top": 50}, {"top": 50, "per_recording": 1}):
        check_index(path, sounds(3, 2), **options)


def test_the_index_is_extended_and_then_outgrown(path):
    held_open, (new, late) = Searcher(path, index_from=0), np.split(sounds(200, 3), 2)
    held_open.by_features(new[0])
    first = parts(path)
    add(path, [late], valid=False)
    add(path, [new])
    assert held_open.by_features(new[0])[0].row == 3100 and held_open.by_features(late[0])[0].score < 0.999
    writer = Writer(Store(path))
    writer.write_rows(3000, {f"{ENTRY}/features": late})
    writer.set_valid([ENTRY], slice(3000, 3100))
    writer.commit()
    assert held_open.by_features(late[0])[0].row == 3000
    assert len(parts(path) & first) == 2 and len(parts(path)) == 4
    check_index(add(path, np.split(sounds(2000, 4), 20)), sounds(3, 2))
    assert not parts(path) & first


def test_the_index_follows_removal_compaction_and_replacement(path):
    queries, held_open = sounds(3000, 1)[[0, 150, 2999]], Searcher(path, index_from=0)
    assert held_open.by_features(queries[0])[0].file == "0.wav"
    first = parts(path)
    featstore.remove(path.parent / "0.wav", path)
    assert all(hit.file != "0.wav" for hit in held_open.by_features(queries[0], top=10_000))
    assert parts(path) == first
    featstore.compact(path)
    assert held_open.by_features(queries[1])[0].row == 50
    check_index(path, queries)
    shutil.rmtree(path)
    check_index(add(path, np.split(sounds(3000, 5), 30)), queries)


@pytest.mark.parametrize("pattern", ["*.faiss", "state.npz"])
def test_a_damaged_index_is_rebuilt(path, pattern):
    check_index(path, queries := sounds(1, 2))
    for damage in (lambda content: content[:2000] + b"x" * 99 + content[2099:], lambda content: b""):
        before, file = parts(path), next(cache.index_folder(Store(path), ENTRY).glob(pattern))
        file.write_bytes(damage(file.read_bytes()))
        check_index(path, queries)
        assert not parts(path) & before


def test_searches_at_once_share_one_index_and_leave_the_store_alone(path):
    def files():
        return {file: file.stat().st_mtime_ns for file in path.rglob("*")}

    before, query = files(), sounds(1, 2)
    with ThreadPoolExecutor(3) as pool:
        lists = list(pool.map(lambda _: Searcher(path, index_from=0).by_features(query), range(3)))
    assert lists[0] == lists[1] == lists[2] and len(parts(path)) == 3 and files() == before


def test_an_index_that_is_long_unused_is_deleted(path, tmp_path):
    check_index(path, sounds(1, 2))
    os.utime(cache.index_folder(Store(path), ENTRY) / cache.STATE_FILE, (0, 0))
    check_index(other := add(tmp_path / "other.zarr", [sounds(5, 1)]), sounds(1, 2))
    assert parts(other) and not parts(path)


def test_without_a_cache_every_segment_is_read(path, tmp_path):
    (tmp_path / "cache").write_text("a file, so that no folder can be made there")
    check_index(path, sounds(1, 2))


def test_faiss_and_torch_share_a_process(path):
    searching = f"featstore.Searcher({str(path)!r}, index_from=0).by_features(torch.ones(300, 48).T.sum(1).numpy())"
    code = f"import featstore, torch; {searching}; torch.ones(300, 300) @ torch.ones(300, 300)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_the_best_kind_of_entry_is_the_default(tmp_path):
    path = tmp_path / "s.zarr"
    for entry, best in (("leaf", "leaf"), ("denoised", "denoised"), ("birdnet", "birdnet"), ("mel", "birdnet")):
        assert Searcher(add(path, [], entries=[entry])).entry == best
    with pytest.raises(UsageError, match="no valid 'birdnet' features"):
        Searcher(path).by_features(sounds(1, 0))


@pytest.mark.parametrize(("query", "message"), [(np.ones(3), "shape"), (np.full(WIDTH, np.nan), "NaN")])
def test_a_bad_vector_is_refused(path, query, message):
    with pytest.raises(UsageError, match=message):
        Searcher(path).by_features(query)
