"""`train`: from a data set to a model folder."""

import math
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fieldsense.datasets.description import load_description
from fieldsense.errors import InputError
from fieldsense.runtime.folder import claim_folder, read_manifest
from fieldsense.runtime.manifest import Manifest
from fieldsense.sensors.scale import parse_size
from fieldsense.workflows.options import names, need_training_extra


def train(
    dataset: Path | str,
    out: Path | str,
    *,
    model: str | None = None,
    sensors: str | Sequence[str] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    size: str | tuple[int, int] | None = None,
    start_from: Path | str | None = None,
    config: Path | str | dict[str, Any] | None = None,
    recipe: str | None = None,
    noise: Path | str | None = None,
    force: bool = False,
) -> Manifest:
    """Train, export and check a model. The same call resumes one that was interrupted.

    Args:
        model: The architecture. By default `fast`, or that of `start_from`.
        minutes: A bound on the optimisation. With neither this nor `steps`, the data sets the length.
        size: The working size, as "768x384" or (768, 384).
        start_from: A model to fine-tune. Classes carry over by name.
        config: A YAML file of further settings, or the same as a dict.
        recipe: "thesis" for the published schedule.
        noise: For terrain, a folder of noise by category to train against, or DEMAND's.
        force: Whether to replace a model that is already at `out`.
    """
    need_training_extra("train")
    check_budget(minutes, steps, seed)
    claim_folder(Path(out), force)
    working, chosen = parse_size(size) if size else None, names(sensors)
    description = load_description(dataset)
    options = {
        "out": out,
        "model": model,
        "sensors": chosen and ",".join(chosen),
        "minutes": minutes,
        "steps": steps,
        "seed": seed,
        "size": working and "{}x{}".format(*working),
        "from": start_from,
        "config": config,
        "recipe": recipe,
        "noise": noise,
    }

    from fieldsense.training.job import Request, run_job
    from fieldsense.training.machine import Machine
    from fieldsense.training.tasks import task_type

    task = task_type(description.task, model, start_from)
    settings = task.config_type.read(given_settings(task.config_type, config, recipe, noise))
    request = Request(
        dataset=Path(dataset),
        out=Path(out),
        model=model,
        sensors=chosen,
        minutes=minutes,
        steps=steps,
        seed=seed,
        size=working,
        start=Path(start_from) if start_from else None,
        config=settings,
    )
    machine = Machine.choose(settings.device, settings.precision)
    run_job(task(request, machine), request, machine, command_line("train", dataset, **options), force)
    return read_manifest(request.out)


def given_settings(
    kind: Any, config: Path | str | dict[str, Any] | None, recipe: str | None, noise: Path | str | None
) -> dict[str, Any]:
    """The config, with the options that are settings too. `kind` is the task's `Config`."""
    from fieldsense.training.config import merged

    if noise and "noise" not in kind.model_fields:
        raise InputError("--noise is for terrain. Leave it out.")
    return merged(kind.given(config, recipe), {"noise": {"folder": Path(noise)}} if noise else {})


def check_budget(minutes: float | None, steps: int | None, seed: int) -> None:
    if minutes is not None and steps is not None:
        raise InputError("Give --minutes or --steps, not both.")
    for option, value in {"--minutes": minutes, "--steps": steps}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{option} must be above 0, not {value}.")
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")


def command_line(*arguments: object, **options: object) -> str:
    """What a model records as having made it. A config given as a dict has no place in that."""
    given = {key: value for key, value in options.items() if not isinstance(value, Mapping | None)}
    words = [word for key, value in given.items() for word in (f"--{key}", value)]
    return shlex.join(map(str, ["fieldsense", *arguments, *words]))
