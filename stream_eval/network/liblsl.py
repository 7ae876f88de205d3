"""Loading liblsl, confining it, silencing it, and relating its clock to Unix time."""

import atexit
import contextlib
import functools
import os
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stream_eval.errors import InputError

LOOPBACK_CONFIG = Path(__file__).with_name("loopback.cfg")
# Private sessions spread over these blocks of ports: above LSL's own, below the system's ephemeral ones.
PRIVATE_PORTS = range(17000, 32000, 128)
CLOCK_READINGS = 5  # One of so many is not interrupted by the scheduler.


def load() -> Any:
    """Gives pylsl. Whatever configuration the lab has is left for liblsl to find."""
    config = os.environ.get("LSLAPICFG")
    if config and not Path(config).is_file():
        raise InputError(
            f"LSLAPICFG names {config}, which is not a file. LSL would ignore it and search the whole "
            "network. Correct the variable or unset it."
        )
    try:
        import pylsl
    except RuntimeError as error:
        raise InputError(
            "LSL needs liblsl, which pylsl does not bundle for this platform. Install conda-forge's liblsl, "
            "or set PYLSL_LIB to the library's path."
        ) from error
    return pylsl


def require_consent(allow_network: bool) -> None:
    """Raises `InputError` unless the user has allowed outlets. Call it before opening any."""
    if not allow_network:
        raise InputError(
            "Anyone on the local network can read an LSL outlet, whatever its configuration. "
            "If this data may be seen there, add --allow-network."
        )


def use_loopback(private: bool = False) -> None:
    """Keeps LSL discovery on this machine, here and in child processes. Call it before LSL is used.

    With `private`, the streams of other programs and of parallel runs are out of sight too.
    """
    text = LOOPBACK_CONFIG.read_text(encoding="utf-8")
    if "pylsl" in sys.modules:  # liblsl reads its configuration once.
        current = os.environ.get("LSLAPICFG")
        if current and Path(current).read_text(encoding="utf-8").startswith(text):
            return
        raise RuntimeError("use_loopback() must be called before pylsl is imported")
    path = LOOPBACK_CONFIG
    if private:
        session = uuid.uuid4()
        port = PRIVATE_PORTS[session.int % len(PRIVATE_PORTS)]
        handle, name = tempfile.mkstemp(prefix="stream-eval-", suffix=".cfg")
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write(f"{text}[lab]\nSessionID = {session}\n[ports]\nBasePort = {port}\n")
        path = Path(name)
        atexit.register(path.unlink, missing_ok=True)
    os.environ["LSLAPICFG"] = str(path)


@functools.cache
def unix_minus_lsl_s() -> float:
    """Measures the difference once for the process, so that a jump of the system clock bends no recording."""
    clock = load().local_clock
    readings = [(clock(), time.time(), clock()) for _ in range(CLOCK_READINGS)]
    before, unix, after = min(readings, key=lambda each: each[2] - each[0])
    return float(unix - (before + after) / 2)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Discards what liblsl logs from C++, which would tear a dashboard. `sys.stderr` still works.

    Lowering the log level instead would replace the lab's own configuration.
    """
    original = sys.stderr
    original.flush()
    with (
        os.fdopen(os.dup(2), "w", buffering=1, encoding=original.encoding, errors="replace") as real,
        Path(os.devnull).open("wb") as nowhere,
        contextlib.redirect_stderr(real if original is sys.__stderr__ else original),
    ):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(real.fileno(), 2)
