"""The comings and goings of a live run's links, told once for each device."""

from collections import Counter
from collections.abc import Sequence

from stream_eval.events import Notice
from stream_eval.reports import wording as w

_OF_A_DROPOUT = ("link-lost", "gone-silent", "resumed", "no-answer", "emotibit-busy", "no-broker")


def condensed(notices: Sequence[Notice]) -> list[Notice]:
    """They mattered as they came. Afterwards they would bury the scores and every other notice."""
    latest: dict[str, str] = {}
    losses: Counter[str] = Counter()
    for notice in notices:
        # The LSL streams of one device are reported lost one after another.
        if notice.code == "link-lost" and latest.get(notice.device) != "link-lost":
            losses[notice.device] += 1
        if notice.code in ("link-up", "link-lost"):
            latest[notice.device] = notice.code
    kept = []
    for notice in notices:
        if notice.code == "link-lost":
            kept.append(_count(notice.device, losses[notice.device], latest[notice.device] == "link-up"))
        elif notice.code != "link-up" and not (notice.device in losses and notice.code in _OF_A_DROPOUT):
            kept.append(notice)
    return list(dict.fromkeys(kept))


def _count(device: str, times: int, is_back: bool) -> Notice:
    how_often = "once" if times == 1 else w.counted(times, "time")
    ending = "came back" if is_back else "was down at the end"
    return Notice(f"The link to {device} was lost {how_often}, and {ending}.", "warning", device, "link-lost")
