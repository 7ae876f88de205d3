"""The one judge of time. It turns a stream's stamps into sample times, for files and live links alike.

A reader says only what it knows: the stamps, a nominal rate, a counter, and whether the stamps are times of
arrival. For a waveform, order and count outrank stamps, and for a list of intervals their sum does. So a
late, repeated or rounded stamp never costs a sample.

`leaps` judges every stamp that is not where it should be, and `arrivals` then spreads out samples that were
stamped in bursts. `rows` is for readers: it tells what kind of stamps a file has, and sorts rows that are
merely out of place.
"""
