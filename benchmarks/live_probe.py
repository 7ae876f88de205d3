"""`stream-eval ARGUMENTS...`, noting when the engine has journalled and evaluated each LSL chunk.

python -m benchmarks.live_probe NOTES.json ARGUMENTS...
"""

import atexit
import json
import os
import sys
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does before it imports numpy

from stream_eval.cli import main
from stream_eval.engine import Engine
from stream_eval.events import Chunk

handle, notes = Engine._handle, []


def noting(engine, events):
    """The sender stamps samples when it pushes them, so a chunk's first is the one that waited longest."""
    handle(engine, events)
    now, backlog_bytes = time.time(), engine.recorder.backlog_bytes
    notes.extend((now, now - e.t.item(0), backlog_bytes) for e in events if isinstance(e, Chunk) and len(e.t))


if __name__ == "__main__":
    path = Path(sys.argv.pop(1))
    atexit.register(lambda: path.write_text(json.dumps(notes)))
    Engine._handle = noting
    main()
