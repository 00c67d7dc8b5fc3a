"""Writing a data set whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fieldsense.datasets.public import among_public_files
from fieldsense.errors import InputError
from fieldsense.formats.outputs import vacant


def claim_dataset(out: Path, example: str) -> None:
    """Nothing is ever replaced, since labels may have been added to an earlier result."""
    if not vacant(out, example):
        raise InputError(f"{out} is in use. Give --out a new or empty folder.")
    if among_public_files(out):
        raise InputError(f"{out} is among a data set's own frames. Give --out another folder.")


@contextmanager
def new_dataset(out: Path, example: str) -> Iterator[Path]:
    """A folder to make and fill, which then becomes `out`."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.resolve().parent) as scratch:
        yield (new := Path(scratch, "new"))
        claim_dataset(out, example)
        new.replace(out.resolve())
