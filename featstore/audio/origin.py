"""When and by which recorder a file was made, where its header or name says so."""

import re
from datetime import datetime
from pathlib import Path

AUDIOMOTH_COMMENT = re.compile(
    r"Recorded at (?P<time>\d\d:\d\d:\d\d)(?:\.\d+)? (?P<day>\d\d)/(?P<month>\d\d)/(?P<year>\d{4}) "
    r"\(UTC(?:(?P<sign>[+-])(?P<hours>\d+)(?::(?P<minutes>\d\d))?)?\) by (?P<recorder>AudioMoth \w+)"
)
# AudioMoth: 20210502_040000. Song Meter and Swift: S4A03895_20190522_000000, with a channel mark in older models.
NAME = re.compile(r"(?:(?P<recorder>.+?)(?:__[01]__|_0\+1_|_))?(?P<date>(?:19|20)\d{6})[_$](?P<time>\d{6})(?!\d)")


def start_and_recorder(path: Path, comment: str) -> tuple[str, str]:
    """The ISO 8601 start time, with an offset only if the header gives one, and the recorder. Empty if unknown."""
    if found := AUDIOMOTH_COMMENT.search(comment):
        offset = f"{found['sign'] or '+'}{int(found['hours'] or 0):02}:{found['minutes'] or '00'}"
        stamp = f"{found['year']}-{found['month']}-{found['day']}T{found['time']}{offset}"
    elif found := NAME.match(path.stem):
        stamp = f"{found['date']}T{found['time']}"
    else:
        return "", ""
    try:
        return datetime.fromisoformat(stamp).isoformat(), found["recorder"] or ""
    except ValueError:  # digits that only look like a date
        return "", ""
