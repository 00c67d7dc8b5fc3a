"""Options that several verbs take."""

from collections.abc import Sequence
from importlib.util import find_spec

from fieldsense.errors import InputError

_TRAINING_PACKAGES = "torch", "timm", "lightning", "nncf", "safetensors", "tensorboard"


def names(given: str | Sequence[str] | None) -> list[str] | None:
    """A list of names, which may be given as "a,b"."""
    parts = given.split(",") if isinstance(given, str) else given or ()
    return list(dict.fromkeys(filter(None, map(str.strip, parts)))) or None


def need_training_extra(verb: str) -> None:
    if missing := [package for package in _TRAINING_PACKAGES if not find_spec(package)]:
        raise InputError(
            f"`{verb}` needs {missing[0]}, which is not installed. "
            'In the fieldsense folder, run: pip install ".[train]"'
        )
