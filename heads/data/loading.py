"""Reading labels for training, and saying what was read."""

import logging
from collections import Counter

from featstore import Store, StrPath, UsageError, name_some
from heads.data.denials import sought
from heads.data.examples import Examples, find_examples
from heads.labels import read_labels
from heads.models.background import species_mask
from heads.text import text_table

log = logging.getLogger("heads")
MOST_CLASSES_LISTED = 60


def load_examples(
    store: Store,
    labels_path: StrPath | None,
    entries: list[str],
    group_by: str | None,
    *,
    class_from: str | None = None,
    complete: bool = False,
    head_classes: list[str] | None = None,
) -> tuple[Examples, str]:
    """The examples, and where their labels came from. `head_classes` are those of a head that is to be tested."""
    labels = read_labels(labels_path, store, class_from=class_from)
    examples = find_examples(store, labels, entries, group_by, complete=complete, head_classes=head_classes)
    denied = Counter(event.label for event in labels.absent)
    header = ["class", "segments", "recordings", "groups"] + ["no rows"] * bool(denied)
    rows = [[name, *counts.values(), denied[name]][: len(header)] for name, counts in examples.counts().items()]
    log.info("Labels from %s:", labels.source)
    log.info("%s", text_table(header, rows[:MOST_CLASSES_LISTED]))
    if len(rows) > MOST_CLASSES_LISTED:
        log.info("and %d more classes", len(rows) - MOST_CLASSES_LISTED)
    if examples.multi_label:
        log.info("Some segments have several species, so the labels are multi-label.")
    if quiet := [name for name, bird in zip(examples.classes, species_mask(examples.classes), strict=True) if not bird]:
        log.info("Taken as background, which is answered as none: %s.", name_some(quiet))
    if denied and len(sought(head_classes or examples.classes)) == 1:
        log.info("There is one species, so its no rows count as background.")
    elif examples.absent and not quiet and not head_classes:
        log.warning("No segment is background, so other birds will be named as these. In a review, B marks background.")
    for note in labels.notes:
        log.warning("%s", note)
    if len(examples.classes) < 2 and not head_classes:
        cure = "" if examples.whole_file.all() or complete else " If every call is boxed, give --complete."
        if any(event.present for event in labels.events):
            cure = " In a review, answer no to some segments."
        raise UsageError(f"the only class is '{examples.classes[0]}'. Label a second one, such as background.{cure}")
    return examples, labels.source


def warn_of_unused_absent(examples: Examples, by: str) -> None:
    if examples.absent:
        log.warning(
            "The no rows of %d segments are not used by %s. With several species, only ridge heads learn from them.",
            *(len(examples.absent), by),
        )
