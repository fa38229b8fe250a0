"""From a clip to hits, and writing them."""

import csv
import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from synthetic_songs import sing

import featstore
from featstore import Store, UsageError, search, write_hits
from featstore.similar import query

CLIP = "audio/synthetic-triller/take2.wav"
RATE_HZ = 32_000


@pytest.fixture(scope="module")
def hits(_project):
    return search(_project / CLIP, _project / "features.zarr", start_s=3, top=12, device="cpu")


def rows_of(text, **dialect):
    return list(csv.DictReader(io.StringIO(text), **dialect))


def test_command_finds_the_window_itself_and_then_its_singer(project, run):
    result = run(f"featstore search {CLIP} --start 3 --top 5 --device cpu")
    rows = rows_of(result.stdout)
    assert rows[0] == {"file": CLIP, "start_s": "3.0", "end_s": "6.0", "score": "1.0000", "rank": "1"}
    assert len(rows) == 5 and all("triller" in row["file"] for row in rows)
    assert "'denoised'" in result.stderr


def test_without_a_start_the_most_active_window_is_taken(project, run):
    samples = np.random.default_rng(0).normal(0, 0.01, 20 * RATE_HZ)
    samples[13 * RATE_HZ : 14 * RATE_HZ] = sing("synthetic-chipper", 1, 0)
    soundfile.write("call.wav", samples, RATE_HZ)
    result = run("featstore search call.wav --top 3 --device cpu")
    start_s = float(result.stderr.split(", at ")[1].split(" s")[0])
    assert 10.5 <= start_s <= 13.5 and all("chipper" in row["file"] for row in rows_of(result.stdout))


@pytest.mark.parametrize(("rate_hz", "speed"), [(44_100, 1.0), (96_000, 0.5)])
def test_a_start_gives_the_features_that_the_store_has_there(tmp_path, rate_hz, speed):
    song = sing("synthetic-riser", 9 * speed, 0, rate_hz)
    soundfile.write(tmp_path / "stereo.wav", np.stack([song[::-1], song], axis=1), rate_hz)
    soundfile.write(tmp_path / "mono.wav", song, rate_hz)
    options = {"hop_s": 1.3, "speed": speed, "channel": 2, "device": "cpu", "precision": "fp32"}
    featstore.extract(tmp_path / "stereo.wav", tmp_path / "s.zarr", **options)
    store = Store(tmp_path / "s.zarr")
    for name, row in (("stereo.wav", 1), ("mono.wav", 3), ("mono.wav", 5)):
        encoded = query.encode_clip(tmp_path / name, store, "denoised", store.segments.start_s[row], device="cpu")
        errors = abs(store.features("denoised") - encoded).max(axis=(1, 2))
        assert errors[row] < 0.01 < np.delete(errors, row).min()


def test_a_window_past_the_end_is_padded_and_little_else_is_encoded(project, monkeypatch):
    song, store = sing("synthetic-riser", 120, 0), Store()
    soundfile.write("long.wav", song, RATE_HZ)
    soundfile.write("tail.wav", song[-RATE_HZ:], RATE_HZ)
    encoded_s = []

    def encode(audio, *given, **more):
        encoded_s.append(soundfile.info(audio[0]).duration)
        return featstore.encode(audio, *given, **more)

    monkeypatch.setattr(query, "encode", encode)
    starts = (("long.wav", 119), ("tail.wav", 0), ("long.wav", 60))
    late, tail, _ = (query.encode_clip(name, store, "denoised", start_s, device="cpu") for name, start_s in starts)
    assert np.array_equal(late, tail) and max(encoded_s) < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.wav", "'absent.wav' does not exist"),
        ("audio", "is not a file"),
        ("text.wav", "not audio"),
        ("silence.wav", "is silent"),
        ("nan.wav", "NaN"),
        ("nan.wav --start 0", "NaN"),
        (f"{CLIP} --start 7", "past the end"),
        (f"{CLIP} --start 700", "past the end"),
        (f"{CLIP} --start 1e308", "out of range"),
        (f"{CLIP} --start -1", "out of range"),
        (f"{CLIP} --start nan", "out of range"),
        (f"{CLIP} --top 10001", "--top from 1 to 10,000"),
        (f"{CLIP} --features beats", "only denoised, spectral"),
    ],
)
def test_mistakes_are_named(project, run, arguments, message):
    Path("text.wav").write_text("no audio")
    soundfile.write("silence.wav", np.zeros(RATE_HZ), RATE_HZ)
    soundfile.write("nan.wav", np.full(RATE_HZ, np.nan), RATE_HZ, "FLOAT")
    assert message in run(f"featstore search {arguments} --device cpu", fails=True).stderr


def test_changed_and_removed_recordings_never_show(project):
    gone = "audio/synthetic-triller/take0.wav"
    shutil.copy(CLIP, "call.wav")
    soundfile.write(CLIP, sing("synthetic-hooter", 4, 0), RATE_HZ)
    featstore.extract(device="cpu")
    featstore.remove(gone)
    found = search("call.wav", start_s=0, top=100, device="cpu")
    assert all(hit.recording.current and hit.file != gone and hit.score < 0.999 for hit in found)
    assert len({hit.file for hit in found}) == 17


def test_a_small_store_imports_neither_faiss_nor_torch(project):
    code = f"import featstore, sys; featstore.search('{CLIP}', device='cpu')"
    code += "; print({'faiss', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project, text=True).strip() == "set()"


def test_raven_table_lays_the_files_end_to_end(hits, tmp_path):
    write_hits(hits, tmp_path / "hits.txt")
    rows, paths = rows_of((tmp_path / "hits.txt").read_text(), delimiter="\t"), sorted({hit.path for hit in hits})
    for row, hit in zip(rows, hits, strict=True):
        assert (row["Begin Path"], float(row["File Offset (s)"])) == (str(hit.path), hit.start_s)
        assert float(row["End Time (s)"]) == 7 * paths.index(hit.path) + hit.end_s


def test_clips_hold_the_audio_and_replace_only_earlier_clips(hits, tmp_path):
    write_hits(hits, f"{tmp_path}/clips/")
    write_hits(hits[:3], folder := tmp_path / "clips")
    rows = rows_of((folder / "search-hits.csv").read_text())
    assert sorted(path.name for path in folder.iterdir()) == [*(row["clip"] for row in rows), "search-hits.csv"]
    for row, hit in zip(rows, hits[:3], strict=True):
        expected = soundfile.read(hit.path)[0][int(hit.start_s * RATE_HZ) : int(hit.end_s * RATE_HZ)]
        np.testing.assert_allclose(soundfile.read(folder / row["clip"])[0], expected, atol=1e-6)
    (folder / rows[0]["clip"]).rename(folder / "keep.wav")
    with pytest.raises(UsageError, match="holds something else"):
        write_hits(hits, folder)


def test_no_clip_is_cut_from_a_file_that_changed_or_went(project):
    found = search(CLIP, start_s=0, top=3, per_recording=1, device="cpu")
    soundfile.write(found[0].path, sing("synthetic-hooter", 7, 0), RATE_HZ)
    found[1].path.unlink()
    write_hits(found, "clips/")
    assert [bool(row["clip"]) for row in rows_of(Path("clips/search-hits.csv").read_text())] == [False, False, True]
    with pytest.raises(UsageError, match="has changed"):
        write_hits(found[:2], "clips/")
    assert len(list(Path("clips").iterdir())) == 2


def test_tables_replace_only_a_search_and_keep_names_as_text(hits, tmp_path):
    write_hits(hits, out := tmp_path / "hits.csv")
    write_hits([featstore.Hit(**vars(hits[0]) | {"file": '=a,"b".wav'})], out)
    assert [row["file"] for row in rows_of(out.read_text())] == ['\'=a,"b".wav']
    out.write_text(mine := "file,start_s,end_s,score,rank,label\n")
    for arguments, format in (((out,), None), ((out,), "clips"), ((tmp_path,), "csv"), ((), "clips"), ((), "xml")):
        with pytest.raises(UsageError):
            write_hits(hits, *arguments, format=format)
    assert out.read_text() == mine


@pytest.mark.parametrize("option", ["", "--class-from folder"])
def test_training_does_not_take_hits_for_labels(project, run, option):
    line, found = f"heads train --features denoised --no-report {option}", search(CLIP, top=4, device="cpu")
    run(f"{line} --out before")
    stem = CLIP.removesuffix(".wav")
    for out in ("audio/hits.csv", "audio/hits.txt", f"{stem}.csv", f"{stem}.Table.1.selections.txt", "audio/clips/"):
        write_hits(found, out)
    run(f"{line} --out after")
    (before,), (after,) = (Path(name).glob("*.safetensors") for name in ("before", "after"))
    assert before.read_bytes() == after.read_bytes()


def test_clips_among_the_audio_are_not_extracted(project, hits):
    write_hits(hits, "audio/clips/")
    assert featstore.extract(device="cpu").encoded == 0
