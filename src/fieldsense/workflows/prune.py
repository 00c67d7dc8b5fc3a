"""`prune`: from a model to a narrower one that answers nearly as well."""

from pathlib import Path
from typing import Any, get_args

from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.runtime.folder import claim_folder, manifest_of
from fieldsense.runtime.manifest import Method, SegmentationManifest
from fieldsense.workflows.options import need_training_extra
from fieldsense.workflows.train import check_budget, command_line

_MOST_ROUNDS = 100


def prune(
    model: Path | str,
    dataset: Path | str,
    out: Path | str,
    *,
    remove: float = 0.4,
    method: Method = "taylor",
    rounds: int = 4,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    config: Path | str | dict[str, Any] | None = None,
    force: bool = False,
) -> SegmentationManifest:
    """Remove channels and fine-tune in turns, then export. The same call resumes one that was interrupted.

    Args:
        remove: The share of the model's operations to remove, at least.
        method: "taylor", "thesis" to keep the shortcuts' widths as published, or the baseline "l1".
        rounds: In how many cuts.
        minutes: A bound on the fine-tuning. With neither this nor `steps`, the data sets the length.
        config: As for `train`.
        force: Whether to replace a model that is already at `out`.
    """
    need_training_extra("prune")
    check_budget(minutes, steps, seed)
    if not 0 < remove < 1:
        raise InputError(f"--remove is a share between 0 and 1, such as 0.4, not {remove}.")
    if method not in get_args(Method):
        raise InputError(f"There is no --method named {method}. {suggestion(method, get_args(Method))}")
    if not 1 <= rounds <= _MOST_ROUNDS:
        raise InputError(f"--rounds must be from 1 to {_MOST_ROUNDS}, not {rounds}.")
    if steps and steps < 2 * rounds:
        raise InputError(
            f"{rounds} rounds need {2 * rounds} steps or more. Raise --steps, or lower --rounds."
        )
    manifest_of(SegmentationManifest, Path(model))
    claim_folder(Path(out), force)

    from fieldsense.training.job import Request, run_job
    from fieldsense.training.machine import Machine
    from fieldsense.training.pruning.task import PruningTask

    settings = PruningTask.config_type.read(config).model_copy(update={"experts": {}})  # it holds its own
    request = Request(
        dataset=Path(dataset),
        out=Path(out),
        model=None,
        sensors=None,
        minutes=minutes,
        steps=steps,
        seed=seed,
        size=None,
        start=Path(model),
        config=settings,
    )
    machine = Machine.choose(settings.device, settings.precision)
    options = {"out": out, "remove": remove, "method": method, "rounds": rounds}
    command = command_line(
        "prune", model, dataset, **options, minutes=minutes, steps=steps, seed=seed, config=config
    )
    run_job(PruningTask(request, machine, remove, method, rounds), request, machine, command, force)
    return manifest_of(SegmentationManifest, request.out)
