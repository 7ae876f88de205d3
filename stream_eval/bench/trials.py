"""What a trial is, and the labelled trials of a recording, from a dataset or from MNE epochs."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.datasets.dataset import Dataset, ReadOptions
from stream_eval.datasets.open import open_dataset
from stream_eval.errors import InputError
from stream_eval.events import Chunk, Floats, Notice, Stream
from stream_eval.plugins.trained import Recipe, cut, fingerprint, fingerprint_at
from stream_eval.streams.intake import Intake
from stream_eval.study.catalog import Entry

SIGNALS = frozenset({"eeg", "markers"})
MAX_ODDBALL_SHARE = 0.4  # a P300 needs a rare target; classes this even suggest another paradigm
OPENING_ROWS = 100
MARKERS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Paradigm:
    """A paradigm holds a trial's window and band, and says which markers stand for which class."""

    name: str
    recipe: Recipe
    classes: Mapping[str, str]
    """Each of these marker values stands for a class. Other markers are no trials."""
    evoked: bool
    """Classes differ in a waveform locked to the marker, rather than in band power."""
    channels: tuple[str, ...] = ()
    """Only these channels are used. If none is named, all are."""

    def class_of(self, marker: str) -> str | None:
        return next((name for key, name in self.classes.items() if _plain(key) == _plain(marker)), None)


def _plain(marker: str) -> str:
    """`Left Hand` is `left_hand`, and `2.0` is `2`."""
    return re.sub(r"[\s_]+|(?<=\w)-|(?<=\d)\.0+\s*$", "", marker).casefold()


_TARGETS = {"1": "non-target", "2": "target", "non-target": "non-target", "target": "target"}
# 769 and 770 are the cues' event codes in GDF files.
_SIDES = {
    **dict.fromkeys(("left", "left_hand", "769"), "left"),
    **dict.fromkeys(("right", "right_hand", "770"), "right"),
}
P300 = Paradigm("p300", Recipe(window_s=(0.0, 0.8), band_hz=(1.0, 20.0)), _TARGETS, evoked=True)
IMAGERY = Paradigm("left-right", Recipe(window_s=(0.5, 2.5), band_hz=(8.0, 32.0)), _SIDES, evoked=False)
PARADIGMS = {paradigm.name: paradigm for paradigm in (P300, IMAGERY)}


@dataclass(frozen=True, slots=True, eq=False)
class Trials:
    """One recording's trials, in time order."""

    dataset: str
    subject: str
    session: str
    x: NDArray[np.float32]
    """The samples have the shape (trials, channels, times)."""
    y: NDArray[np.str_]
    spans: Floats
    """Each trial has a row, with the start and end of all the data that it was computed from."""
    fingerprints: NDArray[np.int64]
    channels: tuple[str, ...]
    unix: bool = False
    """Only spans in Unix time can be compared with another recording's."""
    opening: tuple[float, int] = (0.0, 0)
    """The opening is the time of the recording's first sample, and a fingerprint of its first samples."""
    layout: tuple[str, ...] = ()
    answers: dict[str, str] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    simulated: bool = False


def read_streams(entry: Entry, options: ReadOptions) -> tuple[Dataset, list[Chunk], list[Notice]]:
    """Gives a dataset's EEG and marker streams, each whole and retimed as it would be live."""
    dataset = open_dataset(entry.path, replace(options, signals=SIGNALS))
    intakes: dict[Stream, Intake] = {}
    pieces: defaultdict[Stream, list[Chunk]] = defaultdict(list)
    notices = list(dataset.notices)
    for event in (event for feed in dataset.feeds for event in feed()):
        if isinstance(event, Notice):
            notices.append(event)
        elif isinstance(event, Chunk) and event.stream.signal in SIGNALS and not event.stream.algorithm:
            if event.stream not in intakes:
                intakes[event.stream] = Intake(event.stream)
            pieces[event.stream].append(intakes[event.stream].push(event))
    whole = [
        Chunk(stream, np.concatenate([p.t for p in parts]), np.concatenate([p.v for p in parts]))
        for stream, intake in intakes.items()
        if (parts := [piece for piece in (*pieces[stream], intake.flush()) if len(piece.t)])
    ]
    for stream, intake in intakes.items():
        if dropped := intake.late + intake.unusable:
            text = f"{dropped} samples of {stream.name} are out of order or unusable, and are left out."
            notices.append(Notice(text, "warning", code="impossible-samples"))
    return dataset, whole, [notice for notice in notices if notice.level != "info"]


def read_trials(entry: Entry, paradigm: Paradigm, options: ReadOptions) -> Trials:
    dataset, streams, notices = read_streams(entry, options)
    eeg, markers = (_pick(streams, signal, dataset.device) for signal in ("eeg", "markers"))
    layout = eeg.stream.channels or tuple(str(k + 1) for k in range(eeg.v.shape[1]))
    columns = _columns(layout, paradigm.channels)
    samples, recipe = eeg.v[:, columns], paradigm.recipe
    values = [str(value) for value in markers.v[:, 0]]
    classes = {value: name for value in dict.fromkeys(values) if (name := paradigm.class_of(value))}
    if not classes:
        raise InputError(
            f"None of its markers ({', '.join(sorted(set(values))[:MARKERS_SHOWN])}) is a class of "
            f"{paradigm.name}. Choose --paradigm, or name them with --classes, as in 1=left,2=right."
        )
    marked = [(onset, value) for onset, value in zip(markers.t, values, strict=True) if value in classes]
    kept = [
        (onset, classes[value], trial)
        for onset, value in marked
        if (trial := cut(eeg.t, samples, onset, recipe)) is not None
    ]
    if not kept:
        raise InputError(
            "No marker has unbroken EEG around it. Check that both are on one clock, or shorten --window."
        )
    onsets, y, x = map(np.array, zip(*kept, strict=True))
    if len(kept) < len(marked):
        text = f"{len(marked) - len(kept)} of {len(marked)} trials lack EEG and are left out."
        notices.append(Notice(text, code="trials-left-out"))
    if others := sorted(set(values) - classes.keys()):
        text = f"These markers are no class: {', '.join(others[:MARKERS_SHOWN])}."
        notices.append(Notice(text, code="markers-unused"))
    if np.mean(y == "target") > MAX_ODDBALL_SHARE:
        text = "Targets are not rare, as a P300 needs. For imagery, give --paradigm left-right and --classes."
        notices.append(Notice(text, "warning", code="targets-not-rare"))
    return Trials(
        entry.name,
        dataset.info.subject,
        dataset.info.session,
        x=x,
        y=y,
        spans=onsets[:, None] + recipe.reach_s,
        fingerprints=np.array([fingerprint_at(eeg.t, samples, onset, recipe) for onset in onsets]),
        channels=tuple(layout[k] for k in columns),
        unix=eeg.stream.clock == "unix",
        opening=(float(eeg.t[0]), fingerprint(samples[:OPENING_ROWS].T)),
        layout=layout,
        answers={name: value for value, name in classes.items()},
        notices=tuple(notices),
        simulated=dataset.info.simulated,
    )


def _pick(streams: Sequence[Chunk], signal: str, device: str) -> Chunk:
    found = [each for each in streams if each.stream.signal == signal]
    found = [each for each in found if each.stream.device == device] or found
    if not found:
        raise InputError(f"It has no `{signal}` stream. See what it holds with: stream-eval inspect")
    if len(found) > 1:
        names = ", ".join(each.stream.name for each in found)
        raise InputError(f"It has several `{signal}` streams ({names}). Choose one with --device.")
    return found[0]


def _columns(layout: Sequence[str], wanted: Sequence[str]) -> list[int]:
    names = [name.casefold() for name in layout]
    if missing := [name for name in wanted if name.casefold() not in names]:
        raise InputError(f"It has no channel {missing[0]}. Choose --channels from: {', '.join(layout)}.")
    return [names.index(name.casefold()) for name in wanted] or list(range(len(names)))


def from_epochs(
    epochs: Any,
    subject: Any = "",
    session: Any = "",
    *,
    labels: Sequence[Any] | None = None,
    margin_s: float = 2.0,
) -> list[Trials]:
    """Trials from `mne.Epochs`, as they are: neither cut nor filtered again.

    `subject` and `session` are one value or one for each epoch. `labels` default to the events' names.
    `margin_s` is how far your filter reaches: trials within it of each other count as overlapping.
    """
    epochs = epochs.copy().load_data().pick("data", exclude="bads")
    x = epochs.get_data(copy=False).astype(np.float32)
    names = {code: name for name, code in epochs.event_id.items()}
    columns = [names[code] for code in epochs.events[:, 2]] if labels is None else labels, subject, session
    try:
        y, subjects, sessions = (np.broadcast_to(np.asarray(each).astype(str), len(x)) for each in columns)
    except ValueError as error:
        raise InputError(f"Give labels, subject and session for each of the {len(x)} epochs.") from error
    reach = np.array([epochs.tmin - margin_s, epochs.tmax + margin_s])
    samples = epochs.events[:, 0]
    # An EpochsArray that was told no times counts 0, 1, 2. Real events keep the rate from before resampling.
    untimed = (np.diff(samples) == 1).all()
    onsets = samples * (np.ptp(reach) + 1) if untimed else samples / epochs._raw_sfreq
    order = np.argsort(onsets, kind="stable")
    return [
        Trials(
            f"epochs/sub-{who}/ses-{when}",
            who,
            when,
            x=x[rows],
            y=y[rows],
            spans=onsets[rows, None] + reach,
            fingerprints=np.array([fingerprint(trial) for trial in x[rows]]),
            channels=tuple(epochs.ch_names),
        )
        for who, when in dict.fromkeys(zip(subjects.tolist(), sessions.tolist(), strict=True))
        for rows in [order[(subjects[order] == who) & (sessions[order] == when)]]
    ]


def alike(recordings: Sequence[Trials]) -> tuple[list[Trials], list[tuple[Trials, str]]]:
    """Gives the recordings with the commonest channels and trial length, all in one order of channels.

    The other recordings are given apart, each with the reason.
    """

    def shape(each: Trials) -> tuple[tuple[str, ...], int]:
        return tuple(sorted(name.casefold() for name in each.channels)), each.x.shape[2]

    usual = Counter(map(shape, recordings)).most_common(1)[0][0]
    same = [each for each in recordings if shape(each) == usual]
    order = same[0].channels
    reason = (
        f"Its trials differ in shape from the others', which have {usual[1]} samples of {', '.join(order)}. "
        "Choose channels that all have with --channels."
    )
    ordered = [
        each
        if each.channels == order
        else replace(each, x=each.x[:, _columns(each.channels, order)], channels=order)
        for each in same
    ]
    return ordered, [(each, reason) for each in recordings if shape(each) != usual]
