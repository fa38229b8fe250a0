"""Reading labels for training, and saying what was read."""

import logging

from featstore import Store, StrPath, UsageError
from heads.data.examples import Examples, find_examples
from heads.labels import read_labels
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
    fewest_classes: int = 2,
) -> tuple[Examples, str]:
    """The examples, and where their labels came from."""
    labels = read_labels(labels_path, store, class_from=class_from)
    examples = find_examples(store, labels, entries, group_by)
    rows = [[name, *counts.values()] for name, counts in examples.counts().items()]
    log.info("Labels from %s:", labels.source)
    log.info("%s", text_table(["class", "segments", "recordings", "groups"], rows[:MOST_CLASSES_LISTED]))
    if len(rows) > MOST_CLASSES_LISTED:
        log.info("and %d more classes", len(rows) - MOST_CLASSES_LISTED)
    for note in labels.notes:
        log.warning("%s", note)
    if len(examples.classes) < fewest_classes:
        raise UsageError(f"the only class is '{examples.classes[0]}'. Label a second one, such as background.")
    return examples, labels.source
