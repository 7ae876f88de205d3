"""Incremental scorers."""
