"""Fetching, from a loopback server that holds small archives in the layout of the real ones."""

import hashlib
import io
import json
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile
from synthetic_songs import sing

from featstore import UsageError, datasets
from featstore.datasets import fetch, next_commands

SPECIES = {"Saxicola rubetra": "synthetic-whistler", "Saxicola rubicola": "synthetic-triller"}
NOISE = np.random.default_rng(0).bytes(8 * datasets.CHUNK_BYTES)


class Zenodo(BaseHTTPRequestHandler):
    def do_GET(self):
        server, status, start = self.server, 200, 0
        if self.path == "/api/records/7505820":
            files = [{"key": name, "checksum": f"md5:{md5}"} for name, md5 in server.checksums.items()]
            body = sent = json.dumps({"files": files}).encode()
        elif (body := server.files.get(self.path.split("/files/")[-1].removesuffix("?download=1"))) is None:
            return self.send_error(404)
        else:
            if server.resumes and "Range" in self.headers:
                status, start = 206, int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            server.starts.append(start)
            if start >= len(body):
                return self.send_error(416)
            body = body[start:]
            sent = body[: server.breaks_after_bytes]
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(sent)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Zenodo)
    server.files, server.checksums, server.starts, server.resumes, server.breaks_after_bytes = {}, {}, [], True, None
    monkeypatch.setenv(datasets.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def publish(server, name, members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    server.files[name], server.checksums[name] = stream.getvalue(), hashlib.md5(stream.getvalue()).hexdigest()


def song(singer, seed, format):
    stream = io.BytesIO()
    soundfile.write(stream, sing(singer, 3, seed), 32_000, format=format)
    return stream.getvalue()


def fetch_and_train(name, run):
    extract, train = next_commands(name, fetch(name, "my data"))
    run(extract)
    run(train)
    return json.loads(Path("head/metrics.json").read_text())


def test_wmwb_trains_as_it_is(server, run):
    members = {}
    for number, (species, singer) in enumerate(list(SPECIES.items()) * 3):
        members[f"{species}/XC{number}.mp3"] = song(singer, number, "MP3")
        members[f"{species}/XC{number}.txt"] = "0.200000\t0.850000\tsong\n"
    publish(server, "audio_files.zip", members)
    metrics = fetch_and_train("wmwb", run)
    assert {name: n["segments"] for name, n in metrics["trained_on"].items()} == dict.fromkeys(SPECIES, 3)
    assert "--class-from" in run("heads train --store 'my data/features.zarr'", fails=True).output


def test_jeantet_trains_as_it_is_on_its_own_split(server, run, monkeypatch):
    audio, layers = {}, {}
    for number, (species, singer) in enumerate(list(SPECIES.items()) * 3):
        name = f"Paridae_{species.replace(' ', '_')}"
        stem = f"{'Training' if number < 4 else 'Validation'}/{name}_Sweden_2007-05-06_XC{number}_song"
        audio[f"Audio_files/{stem}.wav"] = song(singer, number, "WAV")
        layers[f"{stem}.svl"] = (
            '<sv><data><model sampleRate="32000" dataset="0"/><dataset id="0">'
            f'<point frame="3200" duration="48000" label="{f"{name[number:]},8" if number else ""}"/>'
            "</dataset></data></sv>"
        )
    publish(server, "Audio.zip", audio)
    publish(server, "Annotation.zip", layers)
    with pytest.raises(UsageError, match="not 31606f08b7001d93a4a7796dd77ae18e"):
        fetch("jeantet")
    monkeypatch.setitem(datasets.DATASETS, "jeantet", replace(datasets.DATASETS["jeantet"], archives=server.checksums))
    metrics = fetch_and_train("jeantet", run)
    assert {name: n["recordings"] for name, n in metrics["trained_on"].items()} == dict.fromkeys(SPECIES, 2)
    assert "test split" in metrics["evaluation"]


def test_a_broken_download_goes_on_within_a_run_and_in_the_next(server, capsys):
    publish(server, "audio_files.zip", {"a/x.mp3": NOISE})
    server.breaks_after_bytes = step = datasets.CHUNK_BYTES
    with pytest.raises(UsageError, match="Run again"):
        fetch("wmwb")
    server.breaks_after_bytes = None
    assert (fetch("wmwb", progress=True) / "audio_files/a/x.mp3").read_bytes() == NOISE
    assert "audio_files.zip: 100%" in capsys.readouterr().err
    fetch("wmwb")
    assert server.starts == [0, step, 2 * step, 3 * step, 4 * step]
    assert not list(Path("wmwb").glob("*.partial"))


@pytest.mark.parametrize(
    ("name", "held_bytes", "resumes", "starts"),
    [
        ("audio_files.zip.partial", 99, False, 1),
        ("audio_files.zip.partial", None, True, 1),
        ("audio_files.zip", None, True, 0),
    ],
)
def test_whatever_was_downloaded_before(server, name, held_bytes, resumes, starts):
    publish(server, "audio_files.zip", {"x.mp3": NOISE})
    server.resumes = resumes
    Path(name).write_bytes(server.files["audio_files.zip"][:held_bytes])
    assert (fetch("wmwb", ".") / "audio_files/x.mp3").read_bytes() == NOISE
    assert len(server.starts) == starts
    assert Path(name).exists() == name.endswith(".zip")


def test_a_wrong_checksum_leaves_nothing(server):
    publish(server, "audio_files.zip", {"x.mp3": b"sound"})
    server.files["audio_files.zip"] += b"!"
    with pytest.raises(UsageError, match=f"not {server.checksums['audio_files.zip']}"):
        fetch("wmwb")
    assert not list(Path("wmwb").glob("audio_files*"))


@pytest.mark.parametrize("member", ["../out.txt", "a\\..\\..\\out.txt", "{here}/out.txt"])
def test_a_member_outside_the_folder_is_refused(server, tmp_path, member):
    publish(server, "audio_files.zip", {"x.mp3": b"sound", member.format(here=tmp_path): b"text"})
    with pytest.raises(UsageError, match="outside its folder"):
        fetch("wmwb")
    assert not list(tmp_path.rglob("*.txt")) and not list(tmp_path.rglob("*.mp3"))


@pytest.mark.parametrize(
    ("name", "message"), [("esc50", "Choose from wmwb, jeantet"), ("wmwb", "no checksum"), ("jeantet", "HTTP 404")]
)
def test_what_is_not_there(name, message):
    with pytest.raises(UsageError, match=message):
        fetch(name)
