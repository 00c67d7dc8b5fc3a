"""`search`: the settings that train best on a data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fieldsense.datasets.description import load_description
from fieldsense.errors import InputError
from fieldsense.formats.documents import read_mapping
from fieldsense.metrics.search import Search
from fieldsense.sensors.scale import parse_size
from fieldsense.workflows.options import names, need_training_extra
from fieldsense.workflows.train import check_budget, given_settings


def search(
    dataset: Path | str,
    out: Path | str,
    *,
    trials: int = 20,
    space: Path | str | dict[str, Any] | None = None,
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
) -> Search:
    """Train `trials` times, and write the best settings to `out/best.yaml`. The same call resumes.

    Args:
        space: A YAML file or a dict that gives settings a list of choices, or {low, high, log}.
        minutes: A bound on each trial. The options from `model` on are those of `train`.
    """
    need_training_extra("search")
    need_training_extra("search", ["optuna"])
    check_budget(minutes, steps, seed)
    if trials < 2:
        raise InputError(f"--trials must be 2 or more, not {trials}.")
    task_name = load_description(dataset).task

    from fieldsense.training.job import Request
    from fieldsense.training.search import run_search
    from fieldsense.training.tasks import task_type

    task = task_type(task_name, model, start_from)
    if not task.config_type.search_space:
        raise InputError("`fast` maps, and has no settings to search. Give --model vlocnet or vlocnet++.")
    request = Request(
        dataset=Path(dataset).resolve(),
        out=Path(out),
        model=model,
        sensors=names(sensors),
        minutes=minutes,
        steps=steps,
        seed=seed,
        size=parse_size(size) if size else None,
        start=Path(start_from).resolve() if start_from else None,
        config=given_settings(task.config_type, config, recipe, noise),
    )
    ranges = read_mapping(Path(space)) if isinstance(space, Path | str) else space
    return run_search(task, request, task.config_type.search_space if ranges is None else ranges, trials)
