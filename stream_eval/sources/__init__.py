"""Bytes or files in, events out."""
