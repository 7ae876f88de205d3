"""Retiming, lag evidence and the clock model."""
