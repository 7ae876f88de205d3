"""The names of time zones, as dates are written with them."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

ABBREVIATIONS = {
    name: hours * 3600.0
    for hours, names in {
        -10: "hst", -9: "akst", -8: "pst akdt", -7: "pdt mst", -6: "mdt", -5: "est cdt", -4: "edt",
        -3.5: "nst", -3: "adt brt", -2.5: "ndt", 0: "z utc utcz ut gmt wet", 1: "cet mez west bst wat",
        2: "cest mesz eet sast cat", 3: "eest msk eat idt", 5: "pkt", 7: "wib ict", 8: "awst hkt sgt",
        9: "jst kst", 9.5: "acst", 10: "aest", 10.5: "acdt", 11: "aedt", 12: "nzst", 13: "nzdt",
    }.items()
    for name in names.split()
}  # fmt: skip
"""Offsets in seconds. CST, IST and AST are missing on purpose: each names zones far apart."""


def zone_of(name: str) -> ZoneInfo | None:
    """The zone with this name, such as `europe/berlin`, in any letter case."""
    return next((ZoneInfo(each) for each in available_timezones() if each.lower() == name.lower()), None)


def zone_in_heading(heading: str) -> tzinfo | None:
    """Find the zone in a heading such as `time_utc`, `UTC time`, `Time (EST)` or `Time [Europe/Berlin]`."""
    found = re.search(r"[(\[]([a-z_/]+)[)\]]$|(utc|gmt)$|^(utc|gmt)", heading.lower())
    name = found[found.lastindex or 0] if found else ""
    if name in ABBREVIATIONS:
        return timezone(timedelta(seconds=ABBREVIATIONS[name]))
    return zone_of(name) if "/" in name else None
