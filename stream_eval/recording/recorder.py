"""Journals every event of a run on a thread of its own, so that the disk never holds up the run.

What the disk will not take waits in memory, up to a limit beyond which events are dropped and counted. If
the disk still fails at the end, the run is saved in another place, or the recorder waits for room. Only
then is anything given up, and the journal itself says what.
"""

import itertools
import math
import secrets
import shutil
import tempfile
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Event, Gap, Notice, Packets, Settings, Stream
from stream_eval.recording import journal
from stream_eval.recording.pack import pack
from stream_eval.recording.run_folder import JournalFile, in_private_folder
from stream_eval.results import Result, RunInfo
from stream_eval.text import file_name, numbered

SYNC_S = 0.25  # syncing this often leaves most of the promised second for a slow disk
MIN_FREE_BYTES = 100 << 20  # this is about an hour's journal of an EmotiBit and a Cyton
MAX_BACKLOG_BYTES = 256 << 20  # about two hours of such a journal are held while the disk fails
ROOM_WAIT_S = 600.0  # this gives time to clear a disk, and a run that nobody watches still ends
RETRY_S = 1.0
FELL_BEHIND = f"the disk fell over {MAX_BACKLOG_BYTES >> 20} MiB behind"


class Losses:
    """An exact account of the events that a recording could not keep."""

    def __init__(self) -> None:
        self.events = 0
        self._samples: Counter[Stream] = Counter()
        self._spans: dict[Stream, tuple[float, float]] = {}
        self._gaps: Counter[Stream] = Counter()
        self._packets: Counter[str] = Counter()
        self._notices: list[Notice] = []

    def add(self, event: Event) -> None:
        self.events += 1
        if isinstance(event, Chunk) and len(event.t):
            start, end = self._spans.get(event.stream, (math.inf, -math.inf))
            self._spans[event.stream] = min(start, event.t.item(0)), max(end, event.t.item(-1))
            self._samples[event.stream] += len(event.t)
        elif isinstance(event, Gap):
            self._gaps[event.stream] += event.lost
        elif isinstance(event, Packets):
            self._packets[event.device] += event.lines.count(b"\n")
        elif isinstance(event, Notice) and event.code == "recording-lost":
            self._notices.append(event)  # an earlier loss, whose account never reached the disk either

    def gaps(self) -> list[Gap]:
        return [Gap(stream, lost) for stream, lost in (self._samples + self._gaps).items()]

    def notices(self, cause: str) -> list[Notice]:
        """There is one notice for each device, since a zip tells nothing of the other references."""
        if not self.events:
            return []
        devices = dict.fromkeys([*(stream.device for stream in self._samples), *self._packets])
        told = {device: f"{' and '.join(self._amounts(device))} of {device}" for device in devices}
        return self._notices + [
            Notice(f"Missing from the recording, as {cause}: {what}.", "error", device, "recording-lost")
            for device, what in (told or {"": f"{self.events:,} events with no samples"}).items()
        ]

    def _amounts(self, device: str) -> Iterator[str]:
        if streams := [stream for stream in self._samples if stream.device == device]:
            seconds = max(max(0.0, self._spans[stream][1] - self._spans[stream][0]) for stream in streams)
            yield f"{seconds:.1f} s ({sum(self._samples[stream] for stream in streams):,} samples)"
        if self._packets[device]:
            yield f"{self._packets[device]:,} raw packets"


def other_places() -> list[Path]:
    """Lists where a run is saved if its disk fails. The home folder is first, since it outlasts a restart."""
    places = []
    for find in (Path.home, tempfile.gettempdir):
        with suppress(OSError, RuntimeError):  # an account may have no home, and a full disk no usable /tmp
            places.append(Path(find()))
    return places


class Recorder:
    """Records into a new folder under `folder`. Raises `InputError` if that cannot be done."""

    def __init__(self, folder: Path | str, settings: Settings, info: RunInfo) -> None:
        folder = Path(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if (free := shutil.disk_usage(folder).free) < MIN_FREE_BYTES:
                raise OSError(0, f"only {free >> 20} MiB are free, and {MIN_FREE_BYTES >> 20} are needed")
            directory = _new_folder(folder, info)
            run_id = info.run_id or f"{directory.name}_{secrets.token_hex(3)}"
            self.info = msgspec.structs.replace(info, run_id=run_id)
            self._opening = journal.opening(settings, self.info)
            self._file = JournalFile(directory, iter([self._opening]))
        except OSError as error:
            raise InputError(
                f"Cannot record in {folder}: {error.strerror}. Choose another folder with --out."
            ) from error
        self.backlog_bytes = 0
        """These bytes are not yet on the disk. They stay while the disk fails, so watch `error` too."""
        self._disk_error = ""
        self._lost: list[Notice] = []  # these are published, so they name no path
        self._dropped = Losses()
        self._encoder = journal.Framer()
        self._unsynced: list[bytes] = []
        self._unsynced_sizes: list[int] = []  # each frame's share of the backlog
        self._mutex = threading.Lock()
        self._wake = threading.Event()
        self._closed = False
        self._waiting = False
        self._writer = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._writer.start()

    @property
    def directory(self) -> Path:
        """This is the run's folder. Closing changes it if the run has to be saved elsewhere."""
        return self._file.directory

    @property
    def error(self) -> str:
        """Says what is wrong with the disk now and what has been lost, if anything."""
        with self._mutex:
            lost = self._lost + self._dropped.notices(FELL_BEHIND)
        told = [notice.text for notice in lost]
        if self._disk_error:
            told.insert(0, f"Cannot write to {self.directory}: {self._disk_error}. New data waits in memory.")
        return " ".join(told)

    def write(self, events: Iterable[Event]) -> None:
        """Takes events to be journalled. It never waits for the disk and never raises."""
        with self._mutex:
            for event in events:
                if self._closed:
                    text = "Events that came after the recording was closed are not in it."
                    self._lose(text, "recording-closed")
                elif self.backlog_bytes >= MAX_BACKLOG_BYTES:
                    self._dropped.add(event)
                else:
                    self._add(event)
            if self.backlog_bytes >= journal.FULL_BYTES and not self._disk_error:
                self._wake.set()

    def close(self, say: Callable[[str], None] = warnings.warn) -> None:
        """Writes what is left, elsewhere if it must, and gives up the run's folder.

        With no room anywhere it waits for some. `say` is told of that, and of all that was lost.
        """
        with self._mutex:
            if self._closed:
                return
            self._closed = True
        self._wake.set()
        self._writer.join()
        with self._mutex:
            self._account_for_dropped()
        self._save()
        self._unsynced.append(journal.closing(whole=not self._lost))
        self._unsynced_sizes.append(0)
        try:
            if not (self._append() or self._save_elsewhere(say)):
                self._wait_for_room(say)
        finally:  # a KeyboardInterrupt ends the wait, and what it costs is still told
            if self._unsynced:
                self._give_up()
            self._file.close()
            self._disk_error = ""
            for notice in self._lost:
                say(notice.text)

    def stop_waiting(self) -> None:
        """Ends a wait for room that has begun, and no later one. A signal handler may call it."""
        self._waiting = False

    def pack(self, result: Result | None, say: Callable[[str], None] = warnings.warn) -> list[Path]:
        """Closes the recording and turns it into release zips. If that fails the journal stays."""
        self.close(say)
        if result and self._lost:
            result = msgspec.structs.replace(result, notices=[*result.notices, *self._lost])
        return pack(self.directory, result)

    def _add(self, event: Event) -> None:
        try:
            self.backlog_bytes += self._encoder.add(event)
        except Exception as error:  # whatever one event is, the others are still recorded
            text = f"A malformed {type(event).__name__} could not be recorded: {error!s:.200}."
            self._lose(text, "event-malformed")

    def _lose(self, text: str, code: str) -> None:
        """Tells of each kind of loss once."""
        if all(notice.code != code for notice in self._lost):
            self._lost.append(Notice(text, "error", code=code))
            self._add(self._lost[-1])

    def _account_for_dropped(self) -> None:
        if self._dropped.events:
            dropped, self._dropped = self._dropped, Losses()
            self._lost += (notices := dropped.notices(FELL_BEHIND))
            account: list[Event] = [*dropped.gaps(), *notices]
            for event in account:
                self._add(event)

    def _run(self) -> None:
        while not self._closed:
            self._wake.wait(SYNC_S)
            self._wake.clear()
            try:
                self._save()
            except Exception as error:  # a writer that died in silence would lose the rest of the run
                with self._mutex:
                    text = f"Part of the run may be missing from the recording ({type(error).__name__})."
                    self._lose(text, "recorder-failed")

    def _save(self) -> None:
        with self._mutex:
            if self.backlog_bytes < MAX_BACKLOG_BYTES:
                self._account_for_dropped()
            batches = self._encoder.take()
        for batch in batches:
            self._unsynced.append(batch.frame())
            self._unsynced_sizes.append(batch.size)
        self._append()

    def _append(self) -> bool:
        """Writes what waits, and says whether everything is on the disk now."""
        count, failure = self._file.append(self._unsynced)
        self._disk_error = (failure.strerror or type(failure).__name__) if failure else ""
        self._forget(count)
        return failure is None

    def _forget(self, frames: int) -> None:
        with self._mutex:
            self.backlog_bytes -= sum(self._unsynced_sizes[:frames])
        del self._unsynced[:frames], self._unsynced_sizes[:frames]

    def _save_elsewhere(self, say: Callable[[str], None]) -> bool:
        """Saves the whole run, or else only its end: the start may not fit, or be on a disk that is gone."""
        old = self._file
        for whole, place in itertools.product((True, False), other_places()):
            if whole:
                content = itertools.chain(old.content(), self._unsynced)
            else:
                text = "This recording holds only the end of its run, as the disk with the start failed."
                split = Notice(text, "error", code="recording-split")
                start = [self._opening, *journal.frames_of([split])]
                content = itertools.chain(start, self._unsynced[:-1], [journal.closing(whole=False)])
            try:
                self._file = in_private_folder(place, old.directory.name, content)
            except OSError:
                continue
            old.close(self.directory, superseded=whole)
            self._forget(len(self._unsynced))
            if whole:
                news = f"The run was saved in {self.directory} instead. Move it to where you keep runs."
            else:
                self._lost.append(split)
                news = (
                    f"What had not reached it was saved in {self.directory}. For the start of the "
                    f'run, put that right and run: stream-eval recover "{old.directory}"'
                )
            say(f"Cannot write to {old.directory}: {self._disk_error}. {news}")
            return True
        return False

    def _wait_for_room(self, say: Callable[[str], None]) -> None:
        self._waiting = True
        say(
            f"Cannot write to {self.directory}: {self._disk_error}. No other folder has room, so the end of "
            f"the run is only in memory. Free {(sum(map(len, self._unsynced)) >> 20) + 1} MiB there within "
            f"{ROOM_WAIT_S / 60:g} minutes, and it will be saved. Ctrl-C gives it up."
        )
        deadline = time.monotonic() + ROOM_WAIT_S
        while self._waiting and time.monotonic() < deadline:
            time.sleep(RETRY_S)
            if self._append() or self._save_elsewhere(say):
                say("The end of the run is saved.")
                return

    def _give_up(self) -> None:
        """Drops what is not on the disk. The reserve makes room for the journal to say what that was."""
        losses = Losses()
        for frame in self._unsynced:
            for event in journal.events_in(frame):
                losses.add(event)
        self._forget(len(self._unsynced))
        notices = losses.notices(f"the disk failed before the end of the run ({self._disk_error})")
        self._lost += [notice for notice in notices if notice not in self._lost]
        self._file.free_reserve()
        self._file.append([*journal.frames_of([*losses.gaps(), *notices]), journal.closing(not self._lost)])


def _new_folder(folder: Path, info: RunInfo) -> Path:
    parts = (time.strftime("%Y-%m-%d_%H-%M-%S"), info.subject, info.session)
    for name in numbered(file_name("_".join(filter(None, parts)))):
        with suppress(FileExistsError):
            (folder / name).mkdir()
            break
    return folder / name
