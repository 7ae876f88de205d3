"""Tells which channel of an amplifier carries an ECG, where none is labelled.

A heartbeat is a sharp turn that comes in every window of two seconds. So each channel is scored by how far
the sharpest turn of most windows stands out from the usual one, and the best is taken if it is clear enough.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Floats, Notice
from stream_eval.formats.base import Context, squash
from stream_eval.formats.table.columns import ELECTRODE

WINDOW_S = 2.0  # a window this long holds a beat at any rate above 30 bpm
ENOUGH_WINDOWS = 10
LIVE_SHARE = 0.5  # a window is live if this share of its samples changes; in a railed one none does
# In three windows of four, an ECG's sharpest turn stands this many times above the usual one.
# Noise and EEG reach about 5: blinks and clenched jaws do not come in every window.
HEART_SHARPNESS = 9.0
AMONG_EEG_SHARPNESS = 16.0  # with no channel railed it is likely an EEG, and steady blinking reaches 9
MAX_SPREAD = 2.0  # beats are alike and muscle bursts are not, so the turns' quartiles may differ this much
MIN_RATE_HZ = 100.0  # at a slower rate a heartbeat shows no sharp turn
SEARCH_S = 600.0  # the search ends after this time, by which the electrodes are on


def find_ecg(
    blocks: Iterable[Floats],
    count: int,
    rate_hz: float,
    context: Context,
    where: str,
    labels: Sequence[str] = (),
) -> tuple[int | None, list[Notice]]:
    """Find the channel with the ECG. `blocks` have `count` channels, and are read only as far as needed."""
    if told := context.settings.get("ecg"):
        if told != "none" and int(told) >= count:
            raise InputError(f"{where} has channels 0 to {count - 1}. Give one of them to --read ecg=N.")
        return (None if told == "none" else int(told)), []
    # Steady blinking looks like a heart, so a channel that is labelled as on the scalp is never taken.
    on_scalp = [i for i, label in enumerate(labels) if ELECTRODE.fullmatch(squash(label))]
    if rate_hz < MIN_RATE_HZ or len(on_scalp) == count:
        return None, []
    found: list[list[list[float]]] = [[] for _ in range(count)]
    seconds, scores, needed = 0.0, np.zeros(count), HEART_SHARPNESS
    for block in blocks:
        for channel, values in enumerate(block.T):
            found[channel] += sharpness(values, rate_hz).tolist()
        scores = np.array([_score(each[-3 * ENOUGH_WINDOWS :], all(found)) for each in found])
        scores[on_scalp] = 0
        seconds += len(block) / rate_hz
        needed = AMONG_EEG_SHARPNESS if all(found) else HEART_SHARPNESS
        settled = scores.max() > needed and len(found[scores.argmax()]) >= ENOUGH_WINDOWS
        if settled or seconds > SEARCH_S:
            break
    live = ", ".join(str(channel) for channel in range(count) if found[channel])
    if scores.max() > needed:
        best = int(scores.argmax())
        text = f"{where}: channel {best} has the clearest heartbeat. For another ECG, give --read ecg=N."
        return best, [Notice(text, code="ecg-channel")] if "," in live else []
    text = f"no heartbeat shows in the live channels ({live}). If one is an ECG, give --read ecg=N"
    text = text if live else "every channel is railed or flat, so there is no ECG"
    return None, [Notice(f"{where}: {text}.", code="no-ecg")]


def _score(windows: list[list[float]], among_eeg: bool) -> float:
    if len(windows) < 2:
        return 0.0
    (sharp, smaller), (_, larger) = np.quantile(windows, [0.25, 0.75], axis=0)
    return 0.0 if among_eeg and larger > MAX_SPREAD * smaller else float(sharp)


def sharpness(values: Floats, rate_hz: float) -> Floats:
    """Measure how far the sharpest turn stands out, and its size, in each live window."""
    size, lag = round(WINDOW_S * rate_hz), max(1, round(rate_hz / 50))
    values = np.nan_to_num(values[: len(values) // size * size].astype(np.float64), posinf=0, neginf=0)
    windows = values.clip(-1e30, 1e30).reshape(-1, size)
    windows = windows[np.mean(np.diff(windows) != 0, axis=1) > LIVE_SHARE]
    for mains_hz in (50, 60):  # a mean over one cycle removes the hum
        span, sums = max(1, round(rate_hz / mains_hz)), windows.cumsum(axis=1)
        windows = sums[:, span:] - sums[:, :-span]
    turns = np.abs(windows[:, 2 * lag :] - 2 * windows[:, lag:-lag] + windows[:, : -2 * lag])
    largest = turns.max(axis=1)
    return np.column_stack((largest / np.maximum(np.median(turns, axis=1), 1e-3 * largest + 1e-30), largest))
