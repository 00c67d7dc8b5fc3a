"""Results that have no room for our mark, such as CSV files and videos."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fieldsense.formats.outputs import MARK, claim, replacing, write_atomically


def claim_sealed(path: Path, force: bool) -> None:
    claim(path, force or is_sealed(path))


def is_sealed(path: Path) -> bool:
    """A hidden file beside such a result holds its checksum."""
    seal = _seal(path)
    return path.is_file() and seal.is_file() and _digest(path) in seal.read_text("utf-8", "replace")


@contextmanager
def replacing_sealed(path: Path, sealed: bool = True) -> Iterator[Path]:
    """As `replacing`, and the result is known as ours for as long as nobody edits it.

    What cannot be made again is not `sealed`, so that nothing replaces it unasked.
    """
    with replacing(path) as partial:
        yield partial
        if not sealed:
            _seal(path).unlink(missing_ok=True)
            return
        digests = [
            _digest(file) for file in (partial, path) if file.exists()
        ]  # either may be left by a crash
        write_atomically(_seal(path), "\n".join([MARK, *digests, ""]).encode())


def _seal(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
