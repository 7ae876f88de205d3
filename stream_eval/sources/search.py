"""Looking for devices to connect to directly, and the `live` commands for all that was found."""

import asyncio
import importlib
from collections.abc import Sequence
from dataclasses import replace

from stream_eval.errors import InputError
from stream_eval.network.address import Address, parse
from stream_eval.sources.address import SOURCES
from stream_eval.sources.link import Sighting
from stream_eval.sources.lsl.discover import (
    MAX_CHOICES,
    Ambiguous,
    Choice,
    choose,
    free_name,
    references_among,
)
from stream_eval.sources.lsl.survey import Found

NONE_FOUND = {
    "emotibit": "No EmotiBit answered. It must be on, and on a network of this computer that lets its "
    "clients see each other. If you know its IP address, try --search emotibit://IP.",
    "ble": "No Bluetooth strap or oximeter is advertising. Wear it, and close any app that uses it.",
    "brainflow": "No Cyton's dongle is plugged in. Ganglions and Muses are found by --search ble.",
}
SEARCH_TOO = "To look for devices themselves, add --search emotibit, --search ble or --search brainflow."
READY = "To score and record them:"


async def search_all(kinds: Sequence[str]) -> tuple[list[Sighting], list[str]]:
    """Gives what was found, and why a search found nothing. A kind is a scheme, or an address to look at."""
    if any(kind.partition("://")[0].lower() not in NONE_FOUND for kind in kinds):
        raise InputError(f"--search takes one of {', '.join(NONE_FOUND)}. Repeat it for several.")
    addresses = [parse(kind if "://" in kind else f"{kind}://", NONE_FOUND) for kind in dict.fromkeys(kinds)]
    results = await asyncio.gather(*map(_search, addresses))
    sightings = dict.fromkeys(each for found, _ in results for each in found)
    return list(sightings), [problem for _, problem in results if problem]


async def _search(address: Address) -> tuple[list[Sighting], str]:
    """One search that fails does not spoil the others."""
    try:
        found: list[Sighting] = await importlib.import_module(SOURCES[address.scheme]).search(address)
    except InputError as error:
        return [], str(error)
    return found, "" if found else NONE_FOUND[address.scheme]


def advise(found: Sequence[Found], sightings: Sequence[Sighting], searched: bool) -> tuple[str, list[str]]:
    """Gives a sentence, and the commands that it leads to."""
    usable = [each for each in sightings if not each.problem]
    emotibits = [each.address for each in usable if each.name == "emotibit"]
    others = [each for each in usable if each.name != "emotibit"]
    advice, choices = READY, []
    try:
        choices = references_among(found, emotibits) if emotibits else [choose(found)]
    except Ambiguous as doubt:
        advice, choices = doubt.question, list(doubt.choices)
    except InputError as error:
        advice = str(error)
    if not found and not emotibits:
        advice = "Nothing is on LSL." if searched else f"{advice} {SEARCH_TOO}"
    if others:  # A scan also sees other people's straps, so each gets a command of its own.
        if not choices:
            advice, choices = "With an EmotiBit's address in place of IP:", [Choice("emotibit://IP")]
        choices = [
            replace(one, references={**one.references, free_name(each.name, one.references): [each.address]})
            for one in choices
            for each in others
        ]
    if advice == READY and len(choices) > 1:
        advice = "There are several ways to set up. Choose yours:"
    return advice, [each.command for each in choices[:MAX_CHOICES]]
