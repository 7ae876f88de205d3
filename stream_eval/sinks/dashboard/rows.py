"""What goes into the dashboard's tables, cut to the room there is."""

from collections.abc import Collection

from stream_eval.events import DEVICE, Notice
from stream_eval.reports import wording as w
from stream_eval.results import Figures, LabelScore
from stream_eval.signals import TEXT_SIGNALS, signal_named
from stream_eval.sinks import checks
from stream_eval.sinks.base import Status
from stream_eval.sinks.dashboard.draw import Cell, Row
from stream_eval.sinks.figures import figures, in_order
from stream_eval.snapshot import PairingView, Snapshot, StreamView

KEY_SENSORS = ("ppg", "ecg", "eeg", "eda", "hr", "spo2", "acc", "temperature")  # these keep their rows
MAX_CLASS_CHARS = 8
ALARM = "bold red"
_GOOD: Cell = ("good", "green")
_OK: Cell = ("ok", "dim")
_LEVEL_STYLES = {"info": "", "warning": "yellow", "error": ALARM}


def _header(*names: str) -> Row:
    return tuple((name, "dim") for name in names)


def _fitted(rows: list[Row], room: int) -> tuple[Row, ...]:
    if len(rows) <= room:
        return tuple(rows)
    kept = rows[: max(room - 1, 0)]
    return (*kept, _header(f"… {len(rows) - len(kept)} more in a taller window"))


def streams(status: Status, snapshot: Snapshot, room: int, detailed: bool) -> tuple[Row, ...]:
    """Lists each device over its sensors. In less room the minor sensors share a row, and then all do."""
    devices: dict[str, dict[str, list[StreamView]]] = {}
    for view in checks.sensors(snapshot):
        # Samples are counted only once they are retimed, seconds after they were first heard.
        heard = view.age_s is not None and view.summary.device not in status.unheard
        if (view.summary.samples or heard) and view.summary.signal not in TEXT_SIGNALS:
            devices.setdefault(view.summary.device, {}).setdefault(checks.family(view), []).append(view)
    silent = checks.silences(snapshot)
    order = sorted(devices, key=lambda name: (name not in silent, name != snapshot.device))
    head = [_header("", "rate", " lost", " quality")] if detailed else []
    blanks, overdue = _header("", "") if detailed else (), checks.overdue(status, snapshot)
    for name in status.unheard:
        head.append(
            ((name, "bold"), *blanks, ("no data", ALARM) if name in overdue else ("waiting", "yellow"))
        )
    for count in range(max(map(len, devices.values()), default=0), 0, -1):
        rows = head + [row for name in order for row in _device(name, devices[name], count, detailed)]
        if len(rows) <= room:
            return tuple(rows)
    return _fitted(head + [_stream((name, "bold"), devices[name].values(), detailed) for name in order], room)


def _device(name: str, sensors: dict[str, list[StreamView]], count: int, detailed: bool) -> list[Row]:
    """Gives a row for the device's name, one each for `count` sensors, and one for any others."""
    order = [*(key for key in KEY_SENSORS if key in sensors), *sorted(sensors.keys() - set(KEY_SENSORS))]
    shown, others = (order, []) if len(order) <= count + 1 else (order[:count], order[count:])
    rows: list[Row] = [((name, "bold"),)]
    rows += [_stream((f" {checks.family_title(key)}", ""), [sensors[key]], detailed) for key in shown]
    if others:
        rows.append(_stream((f" {len(others)} others", "dim"), [sensors[key] for key in others], detailed))
    return rows


def _stream(title: Cell, sensors: Collection[list[StreamView]], detailed: bool) -> Row:
    views, is_one = [view for sensor in sensors for view in sensor], len(sensors) == 1
    loss, quality = checks.loss(views), _quality(views, is_one)
    lost: Cell = (f"{loss:.1%}" if 0 < loss < 0.01 else f"{loss:.0%}", "dim")
    if lossy := loss >= checks.LOSS_WARNING:
        lost = (lost[0], "yellow")
    if not detailed:
        if quality in (_OK, _GOOD) and lossy:
            return title, (f"{lost[0]} lost", "yellow")
        return title, quality
    rate_hz = min((view.summary.rate_hz for view in views if view.summary.rate_hz), default=None)
    rate = f"{rate_hz:.{1 if rate_hz < 99.95 else 0}f} Hz" if rate_hz and is_one else ""
    return title, (rate, ""), lost, quality


def _quality(views: list[StreamView], is_one_sensor: bool) -> Cell:
    if any(view.stalled for view in views):
        return "silent", ALARM
    if fault := next(filter(None, map(checks.signal_fault, views)), None):
        return fault.brief, "yellow"
    if is_one_sensor and any(view.quality is not None for view in views):
        return _GOOD
    return _OK


def scores(pairings: list[PairingView], room: int) -> tuple[Row, ...]:
    """Every quantity has a row before any has a second figure, or an algorithm a row of its own."""
    for depth, with_algorithms in ((3, True), (2, True), (1, True), (1, False)):
        if len(rows := _scores(pairings, depth, with_algorithms)) <= room:
            break
    return _fitted(rows if len(rows) > 1 else [_header("No scores yet")], room)


def stand_ins(pairing: PairingView) -> dict[str, str]:
    """Names for each quantity the algorithm whose output is scored in the place of the device's."""
    scored = pairing.update.scored if pairing.update else {}
    return {quantity: name for quantity, name in scored.items() if w.label(quantity, name, DEVICE) != DEVICE}


def least_score_rows(pairings: list[PairingView]) -> int:
    return len(_scores(pairings, depth=1, with_algorithms=False))


def _scores(pairings: list[PairingView], depth: int, with_algorithms: bool) -> list[Row]:
    rows = [_header("", "so far", " last min", " scored")]
    for update in filter(None, (pairing.update for pairing in pairings)):
        if len(pairings) > 1 and update.scores:
            rows.append(((f"against {update.reference}", "cyan"),))
        rows += _figures(update.scores, update.recent, depth, "bold")
        for name, own in update.algorithms.items() if with_algorithms else ():
            if others := {quantity: own[quantity] for quantity in own if update.scored.get(quantity) != name}:
                rows += [((f"output of {name}", "cyan"),), *_figures(others, {}, 1, "")]
    return rows


def _figures(total: Figures, recent: Figures, depth: int, style: str) -> list[Row]:
    rows: list[Row] = []
    for quantity in in_order(total):
        title, coverage = signal_named(quantity).title, total[quantity].get("coverage")
        latest = {figure.key: figure.value for figure in figures(quantity, recent)}
        found = figures(quantity, total)[:depth]
        if not found:
            rows.append(((title, "dim"), (w.MISSING, "dim")))
        for index, figure in enumerate(found):
            name = ", ".join(filter(None, (figure.name, figure.unit)))
            value, last_minute = figure.value, (latest.get(figure.key, ""), "")
            if index:
                rows.append(((f"  {name}", ""), (value, ""), last_minute))
            else:
                scored = ("" if coverage is None else w.share(coverage), "dim")
                rows.append(((f"{title} {name}", style), (value, style), last_minute, scored))
    return rows


def confusion(score: LabelScore, room: int, width: int) -> tuple[Row, ...]:
    """Shows each true class as shares of what was predicted, for as many classes as fit."""
    names = [name[:MAX_CLASS_CHARS] or "none" for name in score.classes]
    chars = max(width // (len(names) + 1) - 2, 4)
    shown = max(width // (chars + 2) - 1, 1)
    rows = [_header("true", *(name[:chars] for name in names[:shown]))]
    for i, (name, counts) in enumerate(zip(names, score.confusion, strict=True)):
        if total := sum(counts):
            cells = [
                (f"{count / total:.0%}", "dim" if not count else "bold green" if i == j else "yellow")
                for j, count in enumerate(counts[:shown])
            ]
            rows.append(((name, ""), *cells))
    return _fitted(rows, room)


def notice(each: Notice) -> Row:
    return ((f" {each.text}", _LEVEL_STYLES[each.level]),)
