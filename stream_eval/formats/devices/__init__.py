"""One reader for each maker or standard, in the order in which they are tried."""

import re
from collections.abc import Callable

from stream_eval.formats.base import Context, Reading
from stream_eval.formats.devices import (
    apple_health,
    bids,
    biopac,
    biopac_acq,
    brainflow,
    edf,
    empatica,
    fit,
    fitbit,
    garmin_connect,
    matlab,
    movesense,
    muse,
    openbci,
    opensignals,
    phone,
    polar,
    shimmer,
    vu_ams,
    wfdb_record,
    xdf,
)
from stream_eval.formats.files import File
from stream_eval.formats.table.rows import Table

FILE_FORMATS: tuple[Callable[[File, Context], list[Reading] | None], ...] = (
    xdf.read,
    wfdb_record.read,
    matlab.read,
    edf.read,
    polar.read_hrm,
    biopac_acq.read,
    fit.read,
    garmin_connect.read,
    fitbit.read,
    apple_health.read,
)
"""Readers that are given the file itself."""
TABLE_FORMATS: tuple[Callable[[Table, Context], list[Reading] | None], ...] = (
    bids.read,
    opensignals.read,
    biopac.read,
    shimmer.read,
    movesense.read,
    movesense.read_annotations,
    apple_health.read_ecg,
    empatica.read,
    empatica.read_minutes,
    openbci.read,
    brainflow.read,
    muse.read,
    polar.read_sensor_logger,
    polar.read_flow,
    polar.read_flow_intervals,
    phone.read_sensor_logger,
    phone.read_phyphox,
    vu_ams.read,
)
"""Readers that are given a file which has been recognised as a table."""
NOT_RECORDINGS = re.compile(f"{apple_health.OTHER_FILES}|{fitbit.OTHER_FILES}")
"""The paths of the routes, profile and other records in an account's export. They are never opened."""
