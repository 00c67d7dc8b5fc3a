"""Writing results without leaving half a file or replacing someone else's."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fieldsense.errors import InputError

MARK = "written by fieldsense"
"""Every result carries this text near its start, so that a rerun knows its own files."""


def claim(path: Path, force: bool = False) -> None:
    """Refuse a destination that holds anything but an earlier result."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file instead.")
    if not force and path.exists() and not is_ours(path):
        raise InputError(f"{path} exists and is not a fieldsense result. Use another name, or --force.")


def check_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK.encode() in file.read(2048)


def vacant(out: Path, example: str) -> bool:
    """Whether a folder is new or empty. Refuses one whose place a finished folder cannot take."""
    if out.resolve() == Path.cwd() or os.path.ismount(out):
        raise InputError(f"{out} cannot be replaced in one step. Give --out a folder in it: {out / example}")
    return not out.exists() or (out.is_dir() and not any(out.iterdir()))


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then becomes `path`. Readers see the old or the new, never a part of either."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix[:5]}")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def cache_folder(content: bytes) -> Path:
    """Where this user keeps what was worked out for this content. It need not exist yet."""
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root, "fieldsense", hashlib.sha256(content).hexdigest()[:24])
