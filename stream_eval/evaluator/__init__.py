"""The core: events in, results out. It is synchronous, and knows no file, socket or wall clock."""

from stream_eval.evaluator.core import Evaluator

__all__ = ["Evaluator"]
