"""Align and score a wearable or an algorithm against a ground-truth device."""
