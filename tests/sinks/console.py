"""Sits at a Windows console as an operator would: `console.py ctrl-c|close OPTIONS` prints what it saw.

It needs a console of its own, since it types into it and reads its screen.
"""

import ctypes
import json
import msvcrt
import struct
import subprocess
import sys
import threading
import time
from ctypes.wintypes import DWORD, HANDLE
from pathlib import Path

kernel = ctypes.WinDLL("kernel32")
kernel.CreateFileW.restype = HANDLE
DOWN_ARROW, KEY_EVENT, CTRL_CLOSE_EVENT = 0x28, 1, 2
PATIENCE_S = 120


def opened(name):
    return HANDLE(kernel.CreateFileW(name, 0xC000_0000, 3, None, 3, 0, None))


def screen():
    """CONOUT$ is whichever buffer is on show when it is opened."""
    handle, text, count = opened("CONOUT$"), ctypes.create_unicode_buffer(20_000), DWORD()
    kernel.ReadConsoleOutputCharacterW(handle, text, len(text) - 1, 0, ctypes.byref(count))
    kernel.CloseHandle(handle)
    return text.value


def wait_for(words):
    deadline = time.monotonic() + PATIENCE_S
    while words not in (text := screen()):
        assert time.monotonic() < deadline, f"{words!r} never showed: {text.strip()}"
        time.sleep(0.1)
    return text


def press(characters, virtual_key=0):
    for character in characters:
        for down in (True, False):
            record = struct.pack("H2xi4HI", KEY_EVENT, down, 1, virtual_key, 0, ord(character), 0)
            assert kernel.WriteConsoleInputW(opened("CONIN$"), record, 1, ctypes.byref(DWORD()))


def keyboard_mode():
    kernel.GetConsoleMode(opened("CONIN$"), ctypes.byref(mode := DWORD()))
    return mode.value & 0x247  # echo, lines, Ctrl-C, quick edit and escape codes


def run_until_closed():
    """Runs the command. Windows announces the closing of a console on a new thread, as is done here."""
    from stream_eval.cli import main

    def close():
        while not Path("close").exists():
            time.sleep(0.1)
        kernel.CtrlRoutine(CTRL_CLOSE_EVENT)
        kernel.ExitProcess(99)

    threading.Thread(target=close, daemon=True).start()
    main()


def operate(ending, *options):
    mode, seen = keyboard_mode(), {}
    keys, console = (msvcrt.open_osfhandle(opened(name).value, 0) for name in ("CONIN$", "CONOUT$"))
    with Path("result.json").open("wb") as result:
        command = [sys.executable, __file__, "live", *options]
        live = subprocess.Popen(command, stdin=keys, stdout=result, stderr=console)
    try:
        wait_for("press Enter")
        seen["check"] = wait_for("ECG  last")
        press("\r")
        wait_for("Step 1 of")
        press("\0", DOWN_ARROW)
        press("nwrong")
        wait_for("Note  wrong")
        press("\x1b")
        wait_for("0-9 reading")
        press("nvoil\xe0\r")
        seen["step"] = wait_for("repeat")
        wait_for("heart rate MAE")
        if ending == "close":
            Path("close").touch()
        else:
            press("\x03")
        seen["status"] = live.wait(PATIENCE_S)
    finally:
        live.kill()
    print(json.dumps(seen | {"after": screen(), "keyboard_is_back": keyboard_mode() == mode}))


if __name__ == "__main__":
    run_until_closed() if sys.argv[1] == "live" else operate(*sys.argv[1:])
