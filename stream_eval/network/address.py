"""Addresses: `scheme://location?key=value&...`. An address is a whole set-up, and holds no secret."""

import contextlib
import math
import re
import shlex
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from stream_eval.datasets.setup import default_name
from stream_eval.errors import InputError

PASSWORD_VARIABLE = "STREAM_EVAL_MQTT_PASSWORD"
MAX_ADDRESS_CHARS = 4096  # This is far beyond any field mapping.
LAST_PORT = 65_535
UDP_PORT = 12346  # This is the Oscilloscope's default.
# The patterns are greedy, because people paste passwords with unescaped `@`, `/` and `&` in them.
_USER_PASSWORD = re.compile(r"^((?:[^:]*://)?+[^:]*:).*@", re.DOTALL)
_QUERY_PASSWORD = re.compile(r"([?&](?:pass\w*|pwd|pw|secret|token)=).*", re.DOTALL | re.IGNORECASE)
_BARE_WORD = re.compile(r"[\w=:/.-]+", re.ASCII)
_LIVE_IN_DOUBLE_QUOTES = re.compile(r'[$`!"\\]')


@dataclass(frozen=True, slots=True)
class Address:
    text: str
    scheme: str
    location: str
    """The location is all between `://` and `?`, still percent-encoded."""
    query: Mapping[str, str]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.text}: {cause}")

    def endpoint(self, default_port: int) -> tuple[str, int]:
        """Gives the host and the port. With no host it is this machine."""
        try:
            parts = urlsplit("//" + self.location.partition("/")[0])
            host, port = parts.hostname or "127.0.0.1", parts.port
            host.encode("idna")
        except ValueError as error:
            raise self.error(f"expected HOST:PORT, with a port from 1 to 65535 ({error}).") from error
        if port == 0:
            raise self.error("the port must be from 1 to 65535.")
        return host, port or default_port

    @property
    def user(self) -> str:
        return unquote(self.location.partition("/")[0].rpartition("@")[0])

    @property
    def path(self) -> str:
        return unquote(self.location.partition("/")[2])

    def only(self, keys: Collection[str]) -> None:
        """Refuses any other option: a misspelt one would otherwise be ignored."""
        for key in self.query:
            if key not in keys:
                raise self.error(f"unknown option '{key}'. Known: {', '.join(keys) or 'none'}.")

    def choice(self, key: str, allowed: Collection[str]) -> str:
        """Gives the option's value, or the empty string."""
        value = self.query.get(key, "")
        if value and value not in allowed:
            raise self.error(f"{key} must be one of {', '.join(allowed)}, not '{value}'.")
        return value

    def positive(self, key: str) -> float:
        """Gives the option's value, or 0."""
        with contextlib.suppress(ValueError):
            if key not in self.query or 0 < float(self.query[key]) < math.inf:
                return float(self.query.get(key, 0))
        raise self.error(f"{key} must be a number above 0, not '{self.query[key]}'.")

    def port_option(self, key: str) -> int:
        """Gives the option's value, or 0."""
        value = self.query.get(key)
        if value and not (value.isdecimal() and 0 < int(value) <= LAST_PORT):
            raise self.error(f"{key} must be a port from 1 to {LAST_PORT}, not '{value}'.")
        return int(value or 0)


def redact(address: str) -> str:
    """Gives the address with any password hidden, fit to print or record."""
    return _QUERY_PASSWORD.sub(r"\1***", _USER_PASSWORD.sub(r"\1***@", address))


def parse(address: str, schemes: Collection[str]) -> Address:
    if len(address) > MAX_ADDRESS_CHARS:
        raise InputError(f"An address may have at most {MAX_ADDRESS_CHARS} characters.")
    text = redact(address.strip())
    if text != address.strip():
        raise InputError(
            f"{text}: a password in an address would end up in shell history and recordings. "
            f"Put it in the environment variable {PASSWORD_VARIABLE}. (Write any other @ as %40.)"
        )
    scheme, separator, rest = text.partition("://")
    if not separator or scheme.lower() not in schemes:
        raise InputError(f"'{text}' is no address. Start it with {', '.join(f'{s}://' for s in schemes)}")
    # urlsplit and parse_qs will not do: `#` and `+` are MQTT wildcards, and LSL names hold anything.
    location, _, options = rest.partition("?")
    query: dict[str, str] = {}
    for option in filter(None, options.split("&")):
        key, _, value = (unquote(each).strip() for each in option.partition("="))
        if not value or key in query:
            raise InputError(f"{text}: give '{key}' once, as {key}=VALUE.")
        query[key] = value
    return Address(text, scheme.lower(), location, query)


def live_command(device: str, references: Mapping[str, list[str]], name: str = "") -> str:
    """Gives the command that receives these addresses. It has the device's `name` only if that is needed."""
    named = device if name in ("", default_name(device)) else f"{name}={device}"
    words = ["stream-eval", "live", "--device", named]
    for reference, addresses in references.items():
        for address in addresses:
            words += ["--reference", f"{reference}={address}"]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """Double quotes are the only ones that bash, PowerShell and cmd all understand."""
    if _BARE_WORD.fullmatch(word):
        return word
    if sys.platform != "win32" and _LIVE_IN_DOUBLE_QUOTES.search(word):
        return shlex.quote(word)
    return f'"{word}"'
