"""Users' code in long-lived workers.

A worker may start in another folder, and may have imported an earlier version of a user's file. So what the
user names is pinned when the work begins: its path is made absolute, and a digest of its code tells both the
workers and the cache when it has changed.
"""

import functools
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from stream_eval.events import BUILT_IN
from stream_eval.plugins import loader, trained


@dataclass(frozen=True, slots=True)
class Pinned:
    """Something that a user named, as it was when the work began."""

    name: str
    spec: Any
    """This is what the loader takes, with any path made absolute, or else the object itself."""
    code: str | None
    """This is a digest of its code, or None where that cannot be told."""

    def target(self) -> Any:
        """Gives the function, class or model."""
        if not isinstance(self.spec, str):
            return self.spec
        if self.spec.endswith(trained.SUFFIX):
            return trained.load(Path(self.spec))
        return _loaded(self.spec, self.code)

    def algorithm(self) -> loader.Spec:
        """Its file is run anew, so that no state carries over from one recording to the next."""
        if loader.is_built_in(self.spec):
            return BUILT_IN
        if self._file():
            _loaded(self.spec, self.code)
        # Once it is loaded it runs in the worker, which has its imports already, and not in a new process.
        return replace(loader.load(self.spec, self.name), name=self.name)

    def own_modules(self) -> list[ModuleType]:
        file = self._file()
        return _own_modules(file) if file else []

    def _file(self) -> Path | None:
        return _file_of(self.spec) if isinstance(self.spec, str) else None


def pin(name: str, spec: Any) -> Pinned:
    """Raises `InputError` if `spec` names nothing."""
    if not isinstance(spec, str):
        return Pinned(name, spec, None)
    if loader.is_built_in(spec):
        return Pinned(BUILT_IN, BUILT_IN, "")
    if spec.endswith(trained.SUFFIX):
        trained.load(Path(spec))
        return Pinned(name, str(Path(spec).absolute()), digest_files([Path(spec)]))
    if file := _file_of(spec):
        attribute = spec.rpartition(":")[2]
        code = f"{file.name}:{attribute} {digest_files(_beside(file))}"
        pinned = Pinned(name, f"{file.absolute()}:{attribute}", code)
        pinned.target()
        return pinned
    return Pinned(name, spec, _installed_code(spec, loader.load_object(spec)))


def digest(parts: Iterable[Any]) -> str:
    """The parts are bytes or contiguous arrays."""
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def digest_files(paths: Iterable[Path]) -> str:
    def parts() -> Iterator[bytes]:
        for path in sorted(paths):
            with path.open("rb") as file:
                yield path.name.encode(errors="replace") + hashlib.file_digest(file, "sha256").digest()

    return digest(parts())


def _file_of(spec: str) -> Path | None:
    place = Path(spec.rpartition(":")[0])
    return place if place.suffix == ".py" and place.is_file() else None


@functools.cache
def _loaded(spec: str, code: str | None) -> Any:
    """Loads each version of the code once. A worker must not keep an old version of the modules beside it."""
    if file := _file_of(spec):
        for module in _own_modules(file):
            sys.modules.pop(module.__name__, None)
    return loader.load_object(spec)


def _own_modules(file: Path) -> list[ModuleType]:
    """Finds what has been imported from a user's file, or from beside it."""
    files = set(map(str, {file, *_beside(file.resolve())}))
    return [
        module
        for name, module in list(sys.modules.items())
        if inspect.getattr_static(module, "__file__", None) in files
        and name.partition(".")[0] not in ("__main__", "__mp_main__", "stream_eval")
    ]


def _beside(file: Path) -> Iterator[Path]:
    """Lists a user's file, and all the code that it can import from its own folder."""
    yield from (each for pattern in ("*.py", "*.so", "*.pyd") for each in file.parent.glob(pattern))
    for marker in file.parent.glob("*/__init__.py"):
        yield from marker.parent.rglob("*.py")


def _installed_code(spec: str, target: Any) -> str | None:
    """Gives a digest of the package that `module:name` names, or that an entry point leads to."""
    module = spec.rpartition(":")[0] or getattr(target, "__module__", "")
    file = getattr(sys.modules.get(module.partition(".")[0]), "__file__", None)
    if file is None:
        return None
    path = Path(file)
    return f"{spec} {digest_files(path.parent.rglob('*.py') if path.stem == '__init__' else [path])}"
