"""What a study file says about a study, apart from where its files lie."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    placement: str = ""
    firmware: str = ""


@dataclass(frozen=True, slots=True)
class Design:
    """A study that has no study file has an empty design, or one with only bounds."""

    reference: Device | None = None
    devices: tuple[Device, ...] = ()
    """The devices under test, in the order of the file."""
    conditions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Each condition lists the steps that it pools, in lower case and with `*` as a wildcard."""
    participants: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Each subject has its row of the participants' table, by column and without the id. A cell that was
    left blank is an empty string."""
    by: tuple[str, ...] = ()
    """The columns whose levels are subgroups."""
    bounds: tuple[str, ...] = ()
    """The requirements of the file and of `--require`, such as `hr.walking.mape<=10`."""

    def conditions_of(self, step: str) -> list[str]:
        return [
            condition
            for condition, patterns in self.conditions.items()
            if any(fnmatchcase(step.lower(), pattern.replace("[", "[[]")) for pattern in patterns)
        ]
