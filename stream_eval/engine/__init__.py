"""The asyncio loop around the evaluator, and users' algorithms beside it."""

from stream_eval.engine.loop import Engine, run_loop

__all__ = ["Engine", "run_loop"]
