"""Rows that say "not this species": the `present` column."""

from featstore import UsageError, absolute
from heads.labels.cells import Table
from heads.labels.events import Event, Labels

COLUMN = ["present", "presence", "ispresent"]
YES, NO = ("yes", "y", "true", "t", "1", "1.0", "present"), ("no", "n", "false", "f", "0", "0.0", "absent")


def presence_column(table: Table, class_column: int | None) -> int | None:
    """None also where that column is itself the class."""
    column = table.find(COLUMN)
    return None if column == class_column else column


def read_presence(cells: dict[str, str], where: str) -> bool | None:
    """None if the table has no such column, or the row has neither a label nor an answer."""
    if "present" not in cells or not (cells["present"] or cells.get("label")):
        return None
    if (word := cells["present"].casefold()) not in YES + NO:
        raise UsageError(f"{where} has '{cells['present']}' for `present`. Write yes or no, or delete the row.")
    return word in YES


def set_aside_absent(labels: Labels) -> None:
    def subject(event: Event) -> tuple[object, ...]:
        times_s = [time_s and round(time_s, 3) for time_s in (event.start_s, event.end_s)]
        return absolute(labels.folder / event.file), event.label, *times_s

    labels.absent = [event for event in labels.events if event.present is False]
    labels.events = [event for event in labels.events if event.present is not False]
    denied = {subject(event): event for event in labels.absent}
    for event in labels.events if denied else ():
        if other := denied.get(subject(event)):
            raise UsageError(
                f"{event.origin} says that '{event.label}' is present, and {other.origin} that it is not, "
                "for the same audio.\nDelete one of the two rows."
            )
