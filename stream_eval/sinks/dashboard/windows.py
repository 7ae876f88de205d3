"""The classic console of Windows, in which cmd and PowerShell open outside Windows Terminal.

By default it understands no escape codes, and its fonts have no braille. So the dashboard gets a second
screen buffer, which is written through the console's own functions, with characters that every font has.
"""

import ctypes
import msvcrt
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes.wintypes import BOOL, DWORD, HANDLE, WORD
from typing import TextIO

from rich.color import ColorSystem
from rich.console import Console, ConsoleDimensions
from rich.segment import Segment
from rich.style import Style

assert sys.platform == "win32"  # which also tells a type checker on another platform to stop here

ESCAPE_CODES, QUICK_EDIT, EXTENDED_FLAGS = 0x4, 0x40, 0x80  # bits of a console's mode
READ_WRITE, SHARED, TEXT_BUFFER = 0xC000_0000, 3, 1
CLOSE_EVENT = 2  # Ctrl-C and Ctrl-Break have lower numbers, and logging off and shutting down higher ones
GREY, BRIGHT = 7, 8
_COLOURS = (0, 4, 2, 6, 1, 5, 3, 7)  # by ANSI's numbers: Windows has red and blue the other way round
_UPPER_DOTS, _LOWER_DOTS = 0b0001_1011, 0b1110_0100
_PLAIN = str.maketrans("╭╮╰╯✓✗▏", "┌┐└┘√x_") | {
    0x2800 + dots: " ▀▄█"[bool(dots & _UPPER_DOTS) + 2 * bool(dots & _LOWER_DOTS)] for dots in range(256)
}

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateConsoleScreenBuffer.restype = HANDLE
_handlers: list[object] = []  # Windows calls them, so Python must not free them


def _handle(stream: TextIO) -> HANDLE:
    return HANDLE(msvcrt.get_osfhandle(stream.fileno()))


def _call(function: str, *arguments: object) -> None:
    if not getattr(_kernel, function)(*arguments):
        raise ctypes.WinError(ctypes.get_last_error())


def mode(stream: TextIO) -> int | None:
    """Gives a console's mode, or None for any other stream. `isatty` will not do: it is true of NUL too."""
    bits = DWORD()
    is_console = stream.isatty() and _kernel.GetConsoleMode(_handle(stream), ctypes.byref(bits))
    return bits.value if is_console else None


def on_close(stop: Callable[[], None]) -> None:
    """Windows ends a program whose console is closed once its handler returns, or after 5 s."""

    def handle(event: int) -> bool:
        if event >= CLOSE_EVENT:
            stop()
            threading.Event().wait()  # this thread is the handler's own, and ends with the program
        return False

    _handlers.append(ctypes.WINFUNCTYPE(BOOL, DWORD)(handle))
    _kernel.SetConsoleCtrlHandler(_handlers[-1], True)


class WindowsConsole(Console):
    """rich asks stdout for a console's size and abilities, but stdout may be a file. This asks stderr."""

    def __init__(self) -> None:
        super().__init__(file=sys.stderr, force_terminal=True, legacy_windows=False)
        self._screen = _handle(sys.stderr)

    def _window(self) -> tuple[int, ...]:
        """Gives the left, top, right and bottom cells of the part of the screen that can be seen."""
        info = ctypes.create_string_buffer(22)
        _call("GetConsoleScreenBufferInfo", self._screen, info)
        return struct.unpack("10x4h4x", info.raw)

    @property  # type: ignore[misc]
    def size(self) -> ConsoleDimensions:
        left, top, right, bottom = self._window()
        return ConsoleDimensions(right - left + 1, bottom - top + 1)


class ClassicConsole(WindowsConsole):
    """This console replaces the methods of rich that the dashboard uses and that would write escape codes."""

    @contextmanager
    def screen(self) -> Iterator[None]:  # type: ignore[override]
        usual, keyboard, before = self._screen, _handle(sys.stdin), (mode(sys.stdin) or 0) | EXTENDED_FLAGS
        self._screen = HANDLE(_kernel.CreateConsoleScreenBuffer(READ_WRITE, SHARED, None, TEXT_BUFFER, None))
        try:
            _call("SetConsoleActiveScreenBuffer", self._screen)
            _call("SetConsoleCursorInfo", self._screen, struct.pack("Ii", 1, False))  # hides the cursor
            # With quick edit, one click in the window would freeze the prompts until a key is pressed.
            _kernel.SetConsoleMode(keyboard, before & ~QUICK_EDIT)
            yield
        finally:
            _kernel.SetConsoleMode(keyboard, before)
            _kernel.SetConsoleActiveScreenBuffer(usual)
            _kernel.CloseHandle(self._screen)

    def update_screen_lines(self, lines: list[list[Segment]], x: int = 0, y: int = 0) -> None:
        left, top, *_ = self._window()
        for row, line in enumerate(lines, top + y):
            text = "".join(segment.text for segment in line).translate(_PLAIN).encode("utf-16-le", "replace")
            colours = [
                each for segment in line for each in [self._colour(segment.style)] * segment.cell_length
            ]
            place, count, written = row << 16 | left + x, len(colours), ctypes.byref(DWORD())
            _call("WriteConsoleOutputCharacterW", self._screen, text, len(text) // 2, place, written)
            _call(
                "WriteConsoleOutputAttribute", self._screen, (WORD * count)(*colours), count, place, written
            )

    def _colour(self, style: Style | None) -> int:
        """The colour of the text is in the low four bits, and that of its background is above them."""
        style, colour = style or Style.null(), GREY
        number = style.color.downgrade(ColorSystem.WINDOWS).number if style.color else None
        if number is not None and not self.no_color:
            colour = _COLOURS[number % BRIGHT] | number & BRIGHT
        colour |= BRIGHT if style.bold else 0
        return colour << 4 if style.reverse else colour

    def bell(self) -> None:
        """Only the buffer that is on show can ring it."""
        _call("WriteConsoleW", self._screen, "\a", 1, ctypes.byref(DWORD()), None)


def console() -> Console:
    return WindowsConsole() if (mode(sys.stderr) or 0) & ESCAPE_CODES else ClassicConsole()
