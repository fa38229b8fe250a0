"""The columns that all our Raven selection tables have."""

import os

from featstore.text import tab_cell

BOX_COLUMNS = ["Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"]
FILE_COLUMNS = ["Begin File", "Begin Path", "File Offset (s)"]


def box_cells(selection: int, channel: int | None, begin_s: float, end_s: float, rate_hz: int) -> list[str]:
    """A box over all frequencies. Raven lays files end to end, so its times count from the start of the first."""
    times = [f"{begin_s:.6f}", f"{end_s:.6f}"]
    return [str(selection), "Spectrogram 1", str(channel or 1), *times, "0", f"{rate_hz / 2:g}"]


def file_cells(path: str, offset_s: float) -> list[str]:
    return [tab_cell(os.path.basename(path)), tab_cell(path), f"{offset_s:.6f}"]
