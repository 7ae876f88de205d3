"""What a trial is: its window, its band, and which markers stand for which class."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from stream_eval.plugins.trained import Recipe


@dataclass(frozen=True, slots=True)
class Paradigm:
    name: str
    recipe: Recipe
    classes: Mapping[str, str]
    """The class of each marker value. Other markers are no trials."""
    evoked: bool
    """Classes differ in a waveform locked to the marker, rather than in band power."""
    channels: tuple[str, ...] = ()
    """The channels that are used. If none is named, all are."""

    def class_of(self, marker: str) -> str | None:
        return next((name for key, name in self.classes.items() if _plain(key) == _plain(marker)), None)


def _plain(marker: str) -> str:
    """`Left Hand` is `left_hand`, and `2.0` is `2`."""
    return re.sub(r"[\s_]+|(?<=\w)-|(?<=\d)\.0+\s*$", "", marker).casefold()


PARADIGMS = {
    paradigm.name: paradigm
    for paradigm in (
        Paradigm(
            "p300",
            Recipe(window_s=(0.0, 0.8), band_hz=(1.0, 20.0)),
            {"1": "non-target", "2": "target", "non-target": "non-target", "target": "target"},
            evoked=True,
        ),
        Paradigm(
            "left-right",
            Recipe(window_s=(0.5, 2.5), band_hz=(8.0, 32.0)),
            # 769 and 770 are the cues' event codes in GDF files.
            {"left": "left", "left_hand": "left", "769": "left"}
            | {"right": "right", "right_hand": "right", "770": "right"},
            evoked=False,
        ),
    )
}


def guess(names: Iterable[str]) -> Paradigm:
    """The paradigm is imagery if markers or classes name a side, and otherwise P300."""
    imagery = PARADIGMS["left-right"]
    return imagery if any(map(imagery.class_of, names)) else PARADIGMS["p300"]
