"""MATLAB files. Their readers are in the `train` extra, and are imported only when one is opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fieldsense.errors import InputError


def read_strings(path: Path, variable: str, field: str | None = None) -> list[str]:
    """A cell array of text, or one field of a struct array, from a file older than version 7.3."""
    with _reading(path, variable):
        from scipy.io import loadmat

        cells = loadmat(path, variable_names=[variable])[variable]
        return [str(cell.item()) for cell in (cells[field] if field else cells).ravel()]


def read_matrix(path: Path, variable: str, field: str, index: int) -> NDArray[Any]:
    """`variable(index + 1).field` from a file of version 7.3, which is HDF5. Nothing else is loaded."""
    with _reading(path, f"{variable}({index + 1}).{field}"):
        import h5py

        with h5py.File(path, "r", locking=False) as file:
            return file[file[variable][field][index, 0]][()].T


@contextmanager
def _reading(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(f"Reading {path} needs {error.name}. Run: pip install '.[train]'") from error
    except Exception as error:  # these readers have no one kind of error for a damaged file
        raise InputError(f"{path} is damaged, or lacks {what}. Unpack it again.") from error
