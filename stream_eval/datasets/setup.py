"""The set-up of a live run, from a TOML run file or from the command line."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from stream_eval.errors import InputError
from stream_eval.events import OPERATOR, AlignChoice, NotesChoice
from stream_eval.formats.documents import read_toml

_NAMED = re.compile(r"([A-Za-z0-9][A-Za-z0-9-]{0,39})=(.+)", re.DOTALL)
# An address shows an EmotiBit by that word, by a device's id, or by the Oscilloscope's own UDP port.
_OF_AN_EMOTIBIT = re.compile(r"emotibit|\b[A-Z]{2}-V\d+-\d|^\s*udp://[^?:]*(:12346)?/?\s*$", re.IGNORECASE)
RESERVED = (OPERATOR, "notes", "markers")


class Setup(Struct, frozen=True, forbid_unknown_fields=True):
    device: str = ""
    references: dict[str, str | list[str]] = {}
    simulated: bool = False
    procedure: str = ""
    subject: str = ""
    session: str = ""
    duration: float | None = None
    out: str = ""
    align: AlignChoice | None = None
    offset: float | dict[str, float] | None = None
    max_lag: float | None = None
    epoch: float | None = None
    notes: NotesChoice | None = None
    timezone: str = ""
    algorithms: list[str] = []
    require: list[str] = []
    scores_to: list[str] = []

    def addresses(self) -> dict[str, list[str]]:
        """Give each device's addresses by its name, with the device under test first."""
        name = "" if _NAMED.fullmatch(self.device) else f"{default_name(self.device)}="
        tested = named_sources([name + self.device])
        return tested | named_references(self.references, taken=tuple(tested))


def default_name(address: str) -> str:
    """Give the name of a device under test that the user has not named."""
    return "emotibit" if _OF_AN_EMOTIBIT.search(address) else "wearable"


def read_setup(path: Path) -> Setup:
    return read_toml(path, Setup)


def named_references(
    references: Mapping[str, str | list[str]], taken: Sequence[str] = ()
) -> dict[str, list[str]]:
    """Check a run file's references, each of which has one address or a list of them."""
    texts = []
    for name, given in references.items():
        texts += [f"{name}={address}" for address in ([given] if isinstance(given, str) else given)]
    return named_sources(texts, taken)


def named_sources(texts: Sequence[str], taken: Sequence[str] = ()) -> dict[str, list[str]]:
    """A name that is given more than once is one device with several streams or links."""
    sources: dict[str, list[str]] = {}
    for text in texts:
        if not (named := _NAMED.fullmatch(text)):
            raise InputError(
                "A reference is NAME=SOURCE, with a name of letters, digits and hyphens, "
                'such as --reference "cyton=lsl://obci_eeg1?ecg=0".'
            )
        if (name := named[1].lower()) in (*taken, *RESERVED):
            raise InputError(f"The name {name} is taken. Give each device a name of its own.")
        if named[2] in sources.setdefault(name, []):
            raise InputError(f"{name} is given the same address twice. Leave one out.")
        sources[name].append(named[2])
    return sources
