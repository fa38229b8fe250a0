"""One run of a review: what to offer, what an answer means, and when to retrain. It knows nothing of HTTP."""

import shlex
import threading
from collections.abc import Collection, Iterable
from dataclasses import asdict
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from featstore import DEFAULT_STORE, Store, UsageError, from_text, one_blas_thread, printable
from heads.data.dataset import choose_entries
from heads.head import Head
from heads.labels import class_key
from heads.labels.cells import tidy
from heads.models.background import is_background
from heads.reviewing.detections import species_of
from heads.reviewing.learner import Answer, Learner, Suggestion
from heads.reviewing.ledger import Ledger, Said
from heads.reviewing.media import Media
from heads.reviewing.precision import Sample, draw_sample

PAGE_SEGMENTS, LONGEST_LABEL, KEPT_SAMPLES = 12, 100, 8
Json = dict[str, Any]


class Query(NamedTuple):
    """Which segments the page wants."""

    mode: str  # "search", "detections", "learn", "precision" or "answered"
    label: str | None = None
    skipped: Collection[int] = ()
    threshold: float = 0.5  # of "precision"
    offset: int = 0  # of "answered"


class Given(NamedTuple):
    label: str
    present: bool
    replace: bool = True  # false leaves an earlier answer for this class as it is


def clean_label(text: str) -> str:
    """A typed name as the label reader will give it back."""
    label = from_text(tidy(text))
    if not 0 < len(label) <= LONGEST_LABEL or printable(label) != label:
        raise UsageError(
            f"'{printable(label[:30])}' cannot be a label. Give 1 to {LONGEST_LABEL} printable characters."
        )
    return label


class Session:
    """Safe for several threads. Saving an answer never waits for retraining."""

    def __init__(
        self,
        store: Store,
        entries: list[str],
        answers: Ledger,
        media: Media,
        starts: dict[str, list[Suggestion]],
        head: Head | None = None,
        label: str | None = None,
    ) -> None:
        """`starts` are the lists of the modes "search" and "detections", where there are any."""
        self.media, self._store, self._answers, self._starts, self._head = media, store, answers, starts, head
        self._label, self._entries = label, entries
        self._hashes, self._valid = [r.content_hash for r in store.recordings], store.valid(*entries)
        with one_blas_thread():  # on a busy machine, threads that wait for each other make the start far slower
            self._learner, self._fitted = Learner(store, entries), list[Answer]()
        self._figures: Json | None = None
        self._sample = lru_cache(KEPT_SAMPLES)(partial(draw_sample, head, store)) if head else None
        self._steps: list[tuple[int, dict[str, Said], dict[str, bool | None]]] = []  # a row, before and after
        self._writing, self._learning = threading.Lock(), threading.Lock()  # to hold both, take the second first
        self._retrain()

    @property
    def train_line(self) -> str:
        store = [] if self._store.name == DEFAULT_STORE else ["--store", self._store.name]
        by_default = self._entries == choose_entries(self._store, (), None)
        features = [] if by_default else ["--features", ",".join(self._entries)]
        return printable(shlex.join(["heads", "train", *store, "--labels", str(self._answers.path), *features]))

    def lists(self, row: int) -> bool:
        return 0 <= row < len(self._valid) and self._store.recordings[self._store.segments.recording[row]].current

    def setup(self) -> Json:
        with self._writing:
            label = self._label and self._name(self._label)
            names = [label] * bool(label) + [answer.label for answer in self._answers.for_learning()]
            classes = [self._name(name) for name in species_of(self._head)] if self._head else None
            return {
                "starts": list(self._starts),
                "label": label,
                "names": list(dict.fromkeys(names + (classes or []))),
                "head_classes": classes,
                "labels": printable(str(self._answers.path)),
                "answers": len(self._answers),
                "train": self.train_line,
                "speed": self._store.grid.speed,
                "longest_label": LONGEST_LABEL,
                "warning": self.media.warning,
            }

    def page(self, query: Query) -> Json:
        """Retrain, and give the next segments with the figures."""
        self._check_store()
        with self._learning:
            query, figures = self._prepare(query)
            offers = list(islice(self._offers(query), PAGE_SEGMENTS))
        cards: list[Json] = [
            self.media.describe(row) | {"label": label, "score": score} for row, label, score in offers
        ]
        with self._writing:
            for card in cards:
                card |= {"label": card["label"] and self._name(card["label"]), "answers": self._said(card["row"])}
        return figures | {"label": query.label, "cards": cards}

    def figures(self, query: Query) -> Json:
        self._check_store()
        with self._learning:
            return self._prepare(query)[1]

    def answer(self, row: int, given: list[Given]) -> Json:
        """Write one key's answers together. With none, clear the segment."""
        with self._writing:
            self._answers.refresh()
            earlier = self._answers.by_row.get(row, {})
            changes: dict[str, bool | None] = {} if given else dict.fromkeys(earlier)
            for text, present, replace in given:
                label = self._name(text)
                label = next((other for other in changes if class_key(other) == class_key(label)), label)
                if replace or label not in earlier:
                    changes[label] = present
                if present:  # a segment holds either species or background
                    said = earlier | changes
                    changes |= {o: False for o in said if said[o] and is_background(o) != is_background(label)}
            self._steps.append((row, self._answers.change(row, {k: Said(v) for k, v in changes.items()}), changes))
            return self._reply(row) | {"step": len(self._steps) - 1}

    def undo(self, step: int) -> Json:
        with self._writing:
            if not 0 <= step < len(self._steps):
                raise UsageError(f"there is no step {step} to undo. Reload the page.")
            row, before, after = self._steps[step]
            self._answers.refresh()
            now = self._answers.by_row.get(row, {})
            if any(now.get(label) not in (said.present, after.get(label)) for label, said in before.items()):
                return self._reply(row)  # answered again since, in another tab: that answer stands
            self._answers.change(row, before)
            return self._reply(row)

    def _name(self, text: str) -> str:
        """The file's spelling of a class, else the head's. Only a new name has to keep to the limits."""
        known = {class_key(name): name for name in (self._head.classes if self._head else ())} | self._answers.spellings
        label = text if text and class_key(text) in known else clean_label(text)
        return known.get(class_key(label), label)

    def _said(self, row: int) -> list[Json]:
        return [{"label": label, "present": present} for label, present in self._answers.by_row.get(row, {}).items()]

    def _reply(self, row: int) -> Json:
        return {"answers": self._said(row), "total": len(self._answers), "warning": self._answers.warning}

    def _check_store(self) -> None:
        """Answers stay right, as they go by file and time; but features would be read from the wrong rows."""
        try:
            same = self._store.read("recordings/content_hash").tolist() == self._hashes
        except UsageError:
            same = False
        if not same:
            raise UsageError(
                f"'{self._store.name}' was compacted, replaced or removed. "
                "Your answers are saved: run `heads review` again."
            )

    def _retrain(self) -> None:
        with self._writing:
            self._answers.refresh()
            answers = [answer for answer in self._answers.for_learning() if self._valid[answer.row]]
        if answers != self._fitted:
            self._learner.fit(answers)
            self._fitted, self._figures = answers, self._learner.figures()

    def _prepare(self, query: Query) -> tuple[Query, Json]:
        """Retrain. Gives the query with its label spelt as in the file, and the figures."""
        self._retrain()
        with self._writing:
            query = query._replace(label=query.label and self._name(query.label))
        sample = self._drawn(query) if query.mode == "precision" else None
        with self._writing:
            estimate = sample and asdict(sample.estimate(self._answers.verdict, query.skipped))
            status = {"total": len(self._answers), "warning": self._answers.warning}
        return query, status | {"figures": self._figures, "estimate": estimate}

    def _drawn(self, query: Query) -> Sample:
        if not (self._sample and query.label):
            raise UsageError(f"precision needs a class and a head. Run `{self.train_line}`, and give --head.")
        return self._sample(query.label, query.threshold)

    def _offers(self, query: Query) -> Iterable[Suggestion]:
        mode, label = query.mode, query.label
        if mode == "learn":
            offers = self._learner.suggest(PAGE_SEGMENTS, query.skipped, label)
            return [o if label in (None, o.label) else Suggestion(o.row, label, None) for o in offers]
        if mode == "precision":
            offers = [o._replace(score=None) for o in self._drawn(query).order]  # a score would sway the listener
        elif mode == "search" and mode in self._starts:
            offers = [offer._replace(label=label) for offer in self._starts[mode]]
        elif mode == "detections" and mode in self._starts:
            offers = [o for o in self._starts[mode] if not label or class_key(str(o.label)) == class_key(label)]
        elif mode == "answered":
            return self._answered(label)[query.offset :]
        else:
            raise UsageError(f"this review has no mode '{printable(mode[:30])}'. Reload the page.")
        with self._writing:
            offers = [o for o in offers if self._answers.verdict(o.row, o.label or "") is None]
        # A segment that is offered for two species comes once a page, as two cards would not show each other's answers.
        first = {offer.row: offer for offer in reversed(offers)}
        return (offer for offer in offers if first[offer.row] is offer and offer.row not in query.skipped)

    def _answered(self, label: str | None) -> list[Suggestion]:
        with self._writing:
            rows = [(row, said) for row, said in reversed(self._answers.by_row.items()) if not label or label in said]
        return [Suggestion(row, label or max(said, key=said.__getitem__), None) for row, said in rows]
