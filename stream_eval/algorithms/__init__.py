"""Beats and SpO2 from raw signals, and users' own algorithms."""
