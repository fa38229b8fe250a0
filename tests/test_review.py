"""The review's server, through its routes, and the file that it keeps."""

import io
import os
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

import featstore
import heads
from featstore import Store, UsageError
from heads.report.embedded_clip import load_clip
from heads.reviewing.app import make_app
from heads.reviewing.labels_file import answers_file
from heads.reviewing.ledger import Ledger
from heads.reviewing.media import Media
from heads.reviewing.recordings import AudioFiles
from heads.reviewing.session import Session

CSV, HEADER = Path("review.csv"), "file,start_s,end_s,label,present\n"
FIRST = "audio/synthetic-chipper/take0.wav"  # rows 0 to 2: 0-3, 3-6 and 4-7 s


class Server:
    def __init__(self, labels=CSV, audio=None, store="features.zarr"):
        store = Store(store)
        self.answers, media = Ledger(Path(labels), store), Media(store, AudioFiles(store, audio))
        self.client = make_app(Session(store, ["denoised"], self.answers, media, {}), "secret", "ticket").test_client()

    def post(self, route, status=200, **body):
        response = self.client.post(f"/secret/api/{route}", json=body)
        assert response.status_code == status, response.text
        return response.json

    def say(self, row, label, present=True, status=200):
        return self.post("answer", status, row=row, answers=[{"label": label, "present": present}])

    def get(self, path, **headers):
        return self.client.get(f"/secret/{path}", headers=headers)


def test_an_answer_replaces_the_earlier_one_for_its_species_and_undo_is_on_disk(project):
    server = Server()
    server.say(0, "Owl")
    server.say(0, "Wren")
    server.say(2, "owl", False)
    step = server.say(0, " OWL ", False)["step"]
    assert CSV.read_text() == f"{HEADER}{FIRST},0,3,Owl,no\n{FIRST},0,3,Wren,yes\n{FIRST},4,7,Owl,no\n"
    server.post("undo", step=step)
    server.post("undo", step=server.say(5, "Owl")["step"])
    assert Server().answers.by_row == {0: {"Owl": True, "Wren": True}, 2: {"Owl": False}}
    labels = heads.read_labels(CSV)
    assert [[event.label for event in events] for events in (labels.events, labels.absent)] == [
        ["Owl", "Wren"],
        ["Owl"],
    ]
    offered = server.post("page", mode="learn", label="owl", skipped=list(range(3, 53)))["cards"]
    assert {(card["row"], card["label"]) for card in offered} == {(row, "Owl") for row in (1, 53)}


def test_a_name_from_the_file_is_not_held_to_the_limits_of_a_typed_one(project):
    CSV.write_text(f"{HEADER}{FIRST},0,3,{'long ' * 30}owl,yes\n")
    server = Server()
    card = server.post("page", mode="learn")["cards"][0]
    assert server.say(card["row"], card["label"])["answers"] == [{"label": "long " * 30 + "owl", "present": True}]


def test_background_and_species_rule_each_other_out(project):
    server = Server()
    server.say(0, "Owl")
    server.say(0, "wind")
    assert server.answers.by_row[0] == {"Owl": False, "wind": True} and server.answers.verdict(0, "Wren") is False
    server.say(0, "Wren")
    assert server.answers.by_row[0] == {"Owl": False, "wind": False, "Wren": True}


def test_a_spreadsheet_s_file_keeps_its_form_its_notes_and_its_strange_rows(project):
    lines = [
        "\ufeffSpring survey;;;;;;",
        "Notes;File;Start_s;End_s;Label;Present;Split",
        f'"faint; ""far""\r\noff";{FIRST};0,00;3,00;OWL;Yes;test',
        ";;;;;;",
        "not extracted;other/x.wav;1,5;4,5;Owl;no;train",
        "a box;audio/synthetic-chipper/take1.wav;0,5;1,25;owl;TRUE;train",
        "",
    ]
    CSV.write_bytes(original := "\r\n".join(lines).encode())
    server = Server()
    assert server.answers.for_learning() == [(3, "OWL", True), (0, "OWL", True)] and server.answers.unmatched == 1
    server.say(0, "owl", False)
    server.say(1, "owl")
    changed = original.replace(b"OWL;Yes", b"OWL;no") + f";{FIRST};3;6;OWL;yes;test\r\n".encode()
    assert CSV.read_bytes() == changed
    step = server.post("answer", row=0, answers=[])["step"]
    assert b"faint" not in CSV.read_bytes()
    server.post("undo", step=step)
    assert b"faint" in CSV.read_bytes() and len(heads.read_labels(CSV).absent) == 2


def test_undo_in_one_tab_leaves_a_later_answer_from_another(project):
    server = Server()
    step = server.say(0, "Owl")["step"]
    server.say(0, "Owl", False)
    assert server.post("undo", step=step)["answers"] == [{"label": "Owl", "present": False}]
    assert Server().answers.by_row == {0: {"Owl": False}}


def test_edits_while_the_server_runs_are_kept_or_refused(project):
    server = Server()
    server.say(0, "Owl")
    opened_in_a_spreadsheet = CSV.read_text().replace("present", "present,note").replace("yes", "yes,loud")
    server.say(1, "Owl")
    CSV.write_text(opened_in_a_spreadsheet)
    assert ".bak" in server.say(2, "Owl")["warning"]
    assert CSV.read_text() == f"{opened_in_a_spreadsheet}{FIRST},4,7,Owl,yes,\n"
    assert [path.read_text().count("Owl") for path in Path().glob("*.bak")] == [2]
    for broken, reason in [
        (opened_in_a_spreadsheet.replace("yes", "maybe").encode(), "line 2 has 'maybe'"),
        (opened_in_a_spreadsheet.replace("loud", '"loud').encode(), "quote"),
        (opened_in_a_spreadsheet.encode("utf-16"), "UTF-8"),
        (b"", "header"),
    ]:
        CSV.write_bytes(broken)
        assert reason in server.say(3, "Owl", status=409)["error"] and CSV.read_bytes() == broken
    CSV.unlink()
    assert server.say(3, "Owl")["total"] == 3 == CSV.read_text().count("Owl")


def test_a_write_that_fails_changes_nothing(project, monkeypatch):
    def full(_descriptor):
        raise OSError(28, "No space left on device")

    server = Server()
    server.say(0, "Owl")
    before = CSV.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in server.say(1, "Owl", status=409)["error"]
    assert CSV.read_bytes() == before and server.post("start")["answers"] == 1 and not list(Path().glob(".*partial*"))


def test_other_labels_are_copied_and_never_written_to(project):
    Path("lists").mkdir()
    text = f"filename,species,group\n../{FIRST},Owl,north\n../audio/synthetic-triller/take0.wav,Wren,south\n"
    Path("lists/known.csv").write_text(text)
    for row in (1, 30):  # the second run takes up the copy
        with answers_file("lists/known.csv", Store()) as path:
            (server := Server(path)).say(row, "owl", False)
    assert path == Path("lists/known.review.csv") and Path("lists/known.csv").read_text() == text
    assert f"../{FIRST},,,Owl,yes,north\n" in path.read_text() and f"../{FIRST},3,6,Owl,no,north\n" in path.read_text()
    owl = {row: present for row, label, present in server.answers.for_learning() if label == "Owl"}
    assert owl == {0: True, 1: False, 2: True, 30: False}
    with answers_file("audio", Store()) as path:
        assert len(Server(path).answers.for_learning()) == 54


def test_mistakes_at_the_start_name_their_cure(project, run):
    Path("found.csv").write_text(f"file,start_s,end_s,label,score\n{FIRST},0,3,Owl,0.9\n")
    with answers_file(CSV, Store()), socket.create_server(("127.0.0.1", 0)) as busy:
        for options, words in [
            ("", "another `heads review` is writing"),
            (f"--port {busy.getsockname()[1]}", "Give another --port"),
            ("--labels found.csv", "detector's output"),
            ("--labels new.xlsx", "ending in .csv"),
            ("--audio nowhere", "is not a folder"),
            ("--start 3", "--search CLIP"),
        ]:
            assert words in run(f"heads review --no-browser {options}", fails=True).output
    assert not Path("found.review.csv").exists()


def test_answers_outlast_compacting_and_a_running_server_says_what_happened(project):
    server = Server()
    server.say(10, "Owl")
    featstore.remove([FIRST])
    featstore.compact()
    assert "run `heads review` again" in server.post("page", 409, mode="learn")["error"]
    server.say(11, "Owl")
    assert list(Server().answers.by_row) == [7, 8]


def test_only_its_own_page_is_served(project):
    server = Server()
    page = server.get("", Host="127.0.0.1:8000")
    assert page.status_code == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]
    for headers in [
        {"Host": "birds.example"},
        {"Host": "127.0.0.1.birds.example"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ]:
        assert server.get("sound/0", **headers).status_code == 403
        body = {"row": 0, "answers": [{"label": "Owl", "present": True}]}
        assert server.client.post("/secret/api/answer", json=body, headers=headers).status_code == 403
    assert [server.client.get(path).status_code for path in ("/", "/sécret/sound/0", "/ticket", "/ticket")] == [
        403,
        403,
        303,
        403,
    ]
    for path in ("sound/54", "sound/-1", f"sound/{FIRST}", "page/../app.py", "page/%2e%2e/app.py"):
        assert server.get(path).status_code == 404
    assert server.client.post("/secret/api/answer", data='{"row": 0, "answers": []}').status_code == 415
    server.say(0, "x" * 2**20, status=413)
    for label in ("x" * 101, " ", "a\0b", "\udcff"):
        server.say(0, label, status=409)
    server.say(True, "Owl", status=400)
    server.say(0, "Owl", "no", status=400)
    server.say(-1, "Owl", status=404)
    server.post("undo", 409, step=0)
    server.post("page", 409, mode="precision", label="Owl")
    assert not CSV.exists()


def test_moved_audio_is_found_and_a_namesake_or_a_changed_file_is_never_played(project):
    sounds = [Server().get(f"sound/{row}").data for row in (0, 18)]
    Path("disk").mkdir()
    Path("audio").rename("disk/songs")
    lost = Server()
    assert "--audio FOLDER" in lost.post("start")["warning"] and "--audio" in lost.get("sound/0").json["error"]
    assert all("--audio" in card["problem"] for card in lost.post("page", mode="learn")["cards"])
    found = Server(audio="disk")
    assert found.post("start")["warning"] is None and [found.get(f"sound/{row}").data for row in (0, 18)] == sounds
    found.say(0, "Owl")
    assert FIRST in CSV.read_text()

    Path("disk/songs/synthetic-chipper/take0.wav").unlink()  # the other two take0.wav have its size
    assert "another recording" in Server(audio="disk").get("sound/0").json["error"]
    Path("disk/songs").rename("audio")
    shutil.copy("audio/synthetic-triller/take0.wav", FIRST)
    assert "has changed" in Server().get("picture/0").json["error"]


def test_a_bat_is_shown_and_played_as_the_encoder_heard_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    time_s = np.arange(150_000) / 250_000
    soundfile.write("bat.wav", 0.5 * np.sin(2 * np.pi * np.where(time_s < 0.3, 70_000, 35_000) * time_s), 250_000)
    featstore.extract("bat.wav", speed=0.1, device="cpu")
    server, store = Server(), Store()
    samples, rate_hz = soundfile.read(io.BytesIO(server.get("sound/1").data))
    assert len(samples) == 3 * rate_hz and abs(np.fft.rfft(samples)).argmax() / 3 == 3500
    top_hz = server.post("page", mode="learn")["cards"][0]["top_hz"]
    brightness = imread(io.BytesIO(server.get("picture/1").data), "jpeg").mean(axis=(1, 2))[::-1]
    assert brightness.argmax() / len(brightness) * top_hz == pytest.approx(35_000, abs=1000)
    assert load_clip(store, store.recordings[0], 0.3, 0.6)[2:] == pytest.approx((0.3, top_hz))


def test_a_name_that_no_label_file_can_hold_is_refused(project):
    shutil.copy(FIRST, "audio/two\nlines.wav")
    featstore.extract(device="cpu")
    assert "Rename it" in Server().say(54, "Owl", status=409)["error"]
    with pytest.raises(UsageError, match="no answers"):
        heads.estimate_precision("Owl", 0.5)
