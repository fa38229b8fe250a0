"""The real command, driven by a real browser."""

import csv
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import featstore
import heads

WHISTLER, HOSTILE_LABEL = "synthetic-whistler", '=<img src=x onerror="alert(1)">'
HOSTILE_FILE = "=<b onclick='x'>&amp;,\"é.wav"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI_REQUIRES_BROWSER") else pytest.skip)("Chromium is not on PATH")
    root = hasattr(os, "geteuid") and os.geteuid() == 0  # for whom Chromium starts only without its sandbox
    with sync_playwright() as playwright:
        arguments = [*QUIET, "--disable-sync", "--no-first-run"]
        yield playwright.chromium.launch(executable_path=path, args=arguments, chromium_sandbox=not root)


class Review:
    """`heads review` in a process of its own, and a tab with its page."""

    def __init__(self, browser, arguments):
        command = [sys.executable, "-c", "import cli; cli.heads()", "review", "--no-browser", *arguments]
        environment = os.environ | {"PYTHONPATH": str(Path(heads.__file__).parents[1])}
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
        )
        self.page, self.requests, self.errors = browser.new_page(viewport={"width": 1280, "height": 800}), [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.cards = self.page.locator(".card")

    def open(self):
        self.url = self.process.stdout.readline().strip()
        assert self.url.startswith("http://127.0.0.1:"), self.process.stderr.read()
        self.page.goto(self.url)
        self.settle()
        return self

    def settle(self):
        expect(self.page.locator("#cards")).to_have_attribute("aria-busy", "false")
        expect(self.page.locator("#saved")).not_to_have_text("Saving…")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def tab(self, name):
        self.page.get_by_role("navigation").get_by_role("button", name=name).click()
        self.settle()

    def files(self):
        return [source.get_attribute("title") for source in self.page.locator(".source").all()]

    def states(self):
        self.settle()
        return [card.get_attribute("data-state") for card in self.cards.all()]

    def check_clean(self):
        assert not self.errors
        assert all(url.startswith(self.url) for url in self.requests)


@pytest.fixture
def start(browser, project):
    started = []

    def review(*arguments):
        started.append(Review(browser, arguments))
        return started[-1].open()

    yield review
    for each in started:
        each.page.close()
        each.process.kill()
        each.process.communicate()


def saved():
    with open("review.csv", encoding="utf-8", newline="") as file:
        return [(row["file"], row["label"], row["present"]) for row in csv.DictReader(file)]


def test_search_label_by_keyboard_retrain_restart_and_find_the_answers_kept(start, run):
    Path(f"audio/{WHISTLER}/take0.wav").rename(HOSTILE_FILE)
    featstore.extract(".", device="cpu")
    review = start("--search", HOSTILE_FILE, "--features", "denoised")
    page = review.page
    expect(page.get_by_role("dialog")).to_contain_text("Which species")
    page.keyboard.type(WHISTLER + "\n")
    expect(review.cards.first).to_contain_text(f"{WHISTLER}?")
    review.settle()
    files = review.files()
    assert HOSTILE_FILE in files and all(WHISTLER in file or file == HOSTILE_FILE for file in files[:6])
    expect(page.locator(".source bdi", has_text=HOSTILE_FILE).first).to_be_visible()
    for picture in page.locator(".picture img").all():
        expect(picture).to_have_js_property("naturalWidth", 400)
    review.press("Space")
    expect(review.cards.first.locator(".cursor")).to_be_visible()

    page.keyboard.type("yyyyyynuysl" + HOSTILE_LABEL + "\nb")  # with no pause for the server
    assert review.states() == ["yes"] * 7 + ["skipped", "no", "no", "open", "open"]
    expect(review.cards.nth(8)).to_contain_text(f"✓ {HOSTILE_LABEL}")
    files = list(map(featstore.as_text, files))
    expected = [(file, WHISTLER, "yes") for file in files[:7]]
    expected += [(files[8], WHISTLER, "no"), (files[8], "'" + HOSTILE_LABEL, "yes")]
    assert saved() == [*expected, (files[9], WHISTLER, "no"), (files[9], "background", "yes")]

    review.press("Enter")
    expect(page.get_by_role("button", name="Teach")).to_have_attribute("aria-current", "true")
    assert review.states() == ["open"] * 12
    review.press("u")  # back over the page's end
    assert review.states()[7:10] == ["skipped", "no", "open"] and saved() == expected
    review.press("Enter")
    review.settle()
    keys = ["y" if WHISTLER in file or file == HOSTILE_FILE else "n" for file in review.files()]
    review.press(*keys, "b")  # one key too many
    expect(page.locator("#figures .basis")).to_contain_text("accuracy, from")
    expect(page.locator("#saved")).to_have_text("21 answers saved in review.csv")
    assert page.locator("img:not(.picture img), b").count() == 0
    review.check_clean()
    answers = saved()
    review.process.kill()
    review.process.wait()

    again = start("--features", "denoised")
    expect(again.page.locator("#saved")).to_have_text("21 answers saved in review.csv")
    again.tab("Answered")
    assert again.states() == [{"y": "yes", "n": "no"}[key] for key in reversed(keys)]
    again.tab("Precision")
    expect(again.page.locator("#empty")).to_contain_text("heads train --labels review.csv")
    again.check_clean()
    again.process.send_signal(signal.SIGINT)
    last_line = again.process.communicate()[1].splitlines()[-1]
    assert again.process.returncode == 0 and saved() == answers
    run(last_line.partition(": ")[2] + " --no-report")
    assert {WHISTLER, HOSTILE_LABEL} <= set(heads.load_head().classes)


def test_detections_by_mouse_a_failed_write_precision_and_moved_audio(start):
    rows = [f"{path},{path.parent.name}\n" for path in Path("audio").glob("*/take[01].wav")]
    Path("known.csv").write_text("file,label\n" + "".join(rows))
    heads.train(labels="known.csv", features="denoised", report=False)
    Path("audio/synthetic-chipper").rename("elsewhere")
    review = start("--head", "head")
    page = review.page
    expect(page.locator("#warning")).to_contain_text("--audio FOLDER")
    expect(review.cards.filter(has_text="synthetic-chipper?").first).to_contain_text("No audio: the file has moved")
    review.cards.nth(1).get_by_role("button", name="Yes").click()
    review.cards.nth(1).get_by_role("button", name="Label…").click()
    page.get_by_role("dialog").get_by_role("button", name=WHISTLER).click()
    assert review.states()[:3] == ["open", "yes", "open"]
    assert [row[1:] for row in saved()] == [("synthetic-triller", "yes"), (WHISTLER, "yes")]
    review.check_clean()

    Path("review.csv").rename("aside.csv")
    Path("review.csv").mkdir()
    review.press("n", "y", "Enter")
    assert review.states()[1:5] == ["yes", "failed", "failed", "open"]
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    Path("review.csv").rmdir()
    page.get_by_role("button", name="Try again").click()
    assert review.states()[1:5] == ["yes", "no", "yes", "open"] and len(saved()) == 4
    expect(page.get_by_role("alert")).to_be_hidden()

    page.get_by_role("button", name="Undo").click()
    review.tab("Precision")
    page.get_by_label("Class").select_option(WHISTLER)
    page.get_by_role("button", name="Sample").click()
    review.settle()
    assert not any(file.endswith(("take0.wav", "take1.wav")) for file in review.files())
    review.press(*"yyyns")
    expect(page.locator("#estimate")).to_contain_text("3 yes, ")
    expect(page.locator("#estimate")).to_contain_text("1 skipped")
