"""Options that several verbs take."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fieldsense.errors import InputError

_TRAINING_PACKAGES = "torch", "timm", "lightning", "nncf", "safetensors", "tensorboard"


def names(given: str | Sequence[str] | None) -> list[str] | None:
    """A list of names, which may be given as "a,b"."""
    parts = given.split(",") if isinstance(given, str) else given or ()
    return list(dict.fromkeys(filter(None, map(str.strip, parts)))) or None


def for_task(task: str, verb: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Run the task's own form of `verb`. An option that was set, and that it lacks, is refused."""
    own = getattr(import_module(f"fieldsense.workflows.{task}.{verb.__name__}"), verb.__name__)
    taken = inspect.signature(own).parameters
    for name, parameter in inspect.signature(verb).parameters.items():
        if name not in taken and arguments[name] != parameter.default:
            raise InputError(f"--{name} does not apply to {task}. Leave it out.")
    return own(**{name: arguments[name] for name in taken})


def scored_split(root: Path, splits: Collection[str], filled: Callable[[str], object] = bool) -> str:
    """The one to score when none is named: test or else val, and if possible one that is `filled`."""
    if not (present := [name for name in ("test", "val") if name in splits]):
        raise InputError(f"{root} has no test or val split. Add one, or score --split train.")
    return next(filter(filled, present), present[0])


def need_training_extra(verb: str, packages: Sequence[str] = _TRAINING_PACKAGES) -> None:
    if missing := [package for package in packages if not find_spec(package)]:
        raise InputError(
            f"`{verb}` needs {missing[0]}, which is not installed. "
            'In the fieldsense folder, run: pip install ".[train]"'
        )
