"""Writes simulated left-right motor imagery as muselsl's CSV: python simulate_eeg.py FOLDER"""

import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl

RATE_HZ = 256
CHANNELS = ("TP9", "AF7", "AF8", "TP10")
RHYTHM_HZ = np.array([9, 10, 11, 12])  # one for each channel, so that channels are independent


def imagery(seed, trials=40, spacing_s=3.5, effect=0.7):
    """Noise and an alpha rhythm. Marker 1 (left) weakens it on the right, and marker 2 on the left."""
    random = np.random.default_rng(seed)
    t = np.arange(round((trials * spacing_s + 6) * RATE_HZ)) / RATE_HZ
    strength = np.ones((len(t), len(CHANNELS)))
    markers = np.zeros(len(t), int)
    for k, marker in enumerate(random.permutation(np.arange(trials) % 2 + 1)):
        row = round((2 + k * spacing_s) * RATE_HZ)
        markers[row] = marker
        strength[row : row + 3 * RATE_HZ, -1 if marker == 1 else 0] = effect
    rhythm = np.sin(2 * np.pi * (RHYTHM_HZ * t[:, None] + random.random(len(CHANNELS))))
    eeg = 6 * strength * rhythm + random.normal(0, 10, strength.shape)
    columns = dict(zip(CHANNELS, eeg.T.round(3), strict=True))
    return pl.DataFrame({"timestamps": 1.7e9 + seed * 1e4 + t, **columns, "Marker0": markers})


def write(folder, subjects=2, sessions=2, **options):
    for subject in range(1, subjects + 1):
        for session in range(1, sessions + 1):
            place = Path(folder, f"sub-{subject:02}", f"ses-{session:02}")
            place.mkdir(parents=True)
            with zipfile.ZipFile(place / "simulated-imagery_v1.0.0_muse.zip", "x") as archive:
                archive.writestr("SIMULATED.md", "SIMULATED DATA. No person and no device was recorded.\n")
                archive.writestr(
                    "muse-data/muse.csv", imagery(100 * subject + session, **options).write_csv()
                )


if __name__ == "__main__":
    write(sys.argv[1])
