"""`review`: a local page for labelling by ear."""

import logging
import math
import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import Iterable, Mapping

import waitress

from featstore import DEFAULT_STORE, Store, StrPath, UsageError, search
from heads.data.dataset import choose_entries, listed
from heads.head import load_head
from heads.reviewing.app import MOST_BODY_BYTES, make_app
from heads.reviewing.detections import best_detections, class_index
from heads.reviewing.labels_file import DEFAULT_LABELS, answers_file
from heads.reviewing.learner import Suggestion
from heads.reviewing.ledger import Ledger
from heads.reviewing.media import Media
from heads.reviewing.recordings import AudioFiles
from heads.reviewing.session import Session, clean_label

log = logging.getLogger("heads")
LOOPBACK = "127.0.0.1"
THREADS = 6  # a browser's connections to one server
MATCHES, LEAST_PER_RECORDING = 600, 3


def review(
    store: StrPath = DEFAULT_STORE,
    labels: StrPath = DEFAULT_LABELS,
    *,
    clip: StrPath | None = None,
    start_s: float | None = None,
    head: StrPath | None = None,
    label: str | None = None,
    features: str | Iterable[str] = (),
    audio: StrPath | None = None,
    port: int = 0,
    browser: bool = True,
    weights: Mapping[str, StrPath] | None = None,
) -> None:
    """Print the address of a page for labelling a store's segments, and serve it until Ctrl-C.

    Args:
        labels: The CSV of answers, new or from an earlier review. Labels of another kind are copied to NAME.review.csv.
        clip: Start from the segments that sound most like this audio file, or like its part at `start_s`.
        head: Start from this head's detections. The page can then also estimate its precision.
        label: The species to ask about.
        features: The store's entries to learn from; the first is searched. By default as for `train`.
        audio: The folder that holds the recordings, if they have moved.
        port: On 127.0.0.1; 0 takes a free one.
        weights: Where the encoder's weight files are, to encode `clip`.

    >>> review(clip="owl.wav", label="Puerto Rican Owl")
    """
    if start_s is not None and clip is None:
        raise UsageError(f"--start {start_s:g} is a time in the clip, and there is none. Give --search CLIP.")
    label, named, opened = None if label is None else clean_label(label), listed(features), Store(store)
    entries, loaded = choose_entries(opened, named, None), None if head is None else load_head(head)
    if loaded and label and clip is None:
        class_index(loaded, label)
    media = Media(opened, AudioFiles(opened, audio))
    with _listen(port) as listener, answers_file(labels, opened) as path:
        answers, starts = Ledger(path, opened), {}
        if clip is not None:
            starts["search"] = _matches(clip, opened, start_s, named[0] if named else None, weights)
        if loaded:
            starts["detections"] = best_detections(loaded, opened)
        session = Session(opened, entries, answers, media, starts, loaded, label)
        if answers.unmatched:
            log.warning("Kept but not used, as the store lacks their recordings: %d rows.", answers.unmatched)
        if media.warning:
            log.warning("%s", media.warning)
        _serve(session, listener, browser)
        log.info("\nAnswers in %s: %d.", path, len(answers))
        if path.exists():
            log.info("To make a head of them: %s", session.train_line)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise UsageError(f"port {port} cannot be used ({reason}). Give another --port, or 0 for a free one.") from error


def _matches(
    clip: StrPath, store: Store, start_s: float | None, entry: str | None, weights: Mapping[str, StrPath] | None
) -> list[Suggestion]:
    """Spread over recordings, or the first pages would all be the clip's own individual."""
    per_recording = max(LEAST_PER_RECORDING, math.ceil(MATCHES / max(len(store.recordings), 1)))
    hits = search(
        clip, store, start_s=start_s, top=MATCHES, per_recording=per_recording, features=entry, weights=weights
    )
    return [Suggestion(hit.row, None, hit.score) for hit in hits]


def _serve(session: Session, listener: socket.socket, browser: bool) -> None:
    secret, ticket = secrets.token_urlsafe(18), secrets.token_urlsafe(18)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page's pictures are meant to queue
    app, origin = make_app(session, secret, ticket), f"http://{LOOPBACK}:{listener.getsockname()[1]}"
    server = waitress.create_server(app, sockets=[listener], threads=THREADS, max_request_body_size=MOST_BODY_BYTES)
    try:
        log.info("Open this address. Each answer is saved as you give it; Ctrl-C ends the review.")
        print(f"{origin}/{secret}/", flush=True)
        if browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=[f"{origin}/{ticket}"], daemon=True).start()
        server.run()  # returns on Ctrl-C, once the requests under way are done
    except KeyboardInterrupt:
        pass
    finally:
        server.close()
