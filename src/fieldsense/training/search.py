"""Hyperparameter search for any task, by Optuna's tree-structured Parzen estimator."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text, write_json, write_yaml
from fieldsense.formats.outputs import claim
from fieldsense.metrics.search import Attempt, Search
from fieldsense.training.config import merged
from fieldsense.training.job import Request, run_trial
from fieldsense.training.loop import Diverged
from fieldsense.training.machine import Machine

log = logging.getLogger(__name__)

_TRIALS, _BEST = "trials.json", "best.yaml"
_RANDOM_TRIALS = 5


def run_search(task: Any, request: Request, space: Mapping[str, Any], trials: int) -> Search:
    """`task` is the class of a `Task`. `request.config` holds the user's settings, as a dict."""
    record, best_file = request.out / _TRIALS, request.out / _BEST
    for path in record, best_file:
        claim(path)
    ranges = dict(_flattened(space))
    if not ranges:
        raise InputError(
            "The space is empty. Add a line such as: learning_rate: {low: 1e-4, high: 1e-2, log: true}"
        )
    distributions = {name: _distribution(name, given) for name, given in ranges.items()}
    for name, given in ranges.items():  # a wrong name or bound shows now, not hours in
        for value in given if isinstance(given, list) else (given["low"], given["high"]):
            task.config_type.read(_with(request.config, {name: value}))
    asked = _plain({**asdict(request), "out": None, "space": ranges}, request.out)
    attempts = _earlier(record, asked)

    while len(attempts) < trials:
        settings = _suggested(attempts, ranges, distributions, request.seed) if attempts else {}
        log.info("Trial %d of %d: %s", len(attempts) + 1, trials, settings or "the settings as they are")
        try:
            config = task.config_type.read(_with(request.config, settings))
            own = replace(request, out=request.out / "trial", config=config)
            machine = Machine.choose(config.device, config.precision)
            attempts.append(Attempt(settings, run_trial(task(own, machine), own, machine)))
        except Diverged as error:
            log.warning("That trial failed: %s", error)
            attempts.append(Attempt(settings, None))
        write_json(record, {"search": asked, "trials": [asdict(attempt) for attempt in attempts]})
        best = task.config_type.read(_with(request.config, _best(attempts).settings))
        best = best.model_dump(exclude_unset=True)
        write_yaml(best_file, _plain(best, request.out), "The best settings of a search")
    if _best(attempts).score is None:
        raise InputError("Every trial diverged. Lower the range of `learning_rate`.")
    return Search(attempts, _best(attempts), best_file)


def _best(attempts: list[Attempt]) -> Attempt:
    return max(attempts, key=lambda attempt: -1 if attempt.score is None else attempt.score)


def _earlier(record: Path, asked: dict[str, Any]) -> list[Attempt]:
    if not record.exists():
        return []
    try:
        document = json.loads(read_text(record))
        if document["search"] == asked:
            return [Attempt(**trial) for trial in document["trials"]]
    except (json.JSONDecodeError, LookupError, TypeError) as error:
        raise InputError(f"{record} is damaged. Give --out another folder.") from error
    raise InputError(f"{record.parent} holds a search with other options. Give --out another folder.")


def _suggested(
    attempts: list[Attempt], ranges: Mapping[str, Any], distributions: dict[str, BaseDistribution], seed: int
) -> dict[str, Any]:
    """From the record alone, so that a search that resumes goes on as it would have."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_TRIALS, seed=hash((seed, len(attempts))) % 2**32
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    choices = {name: given for name, given in ranges.items() if isinstance(given, list)}
    for attempt in attempts[1:]:
        params = {
            name: choices[name].index(v) if name in choices else v for name, v in attempt.settings.items()
        }
        study.add_trial(
            optuna.create_trial(params=params, distributions=distributions, value=attempt.score or 0)
        )
    params = study.ask(distributions).params
    return {name: choices[name][value] if name in choices else value for name, value in params.items()}


def _flattened(space: Mapping[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    """With the names of sections joined by dots."""
    return [
        pair
        for key, given in space.items()
        for pair in (
            _flattened(given, f"{prefix}{key}.")
            if isinstance(given, dict) and given.keys().isdisjoint({"low", "high"})
            else [(f"{prefix}{key}", json.loads(json.dumps(given, default=str)))]
        )
    ]


def _distribution(name: str, given: Any) -> BaseDistribution:
    """Choices go by their position, since Optuna takes no list as a choice."""
    try:
        if isinstance(given, list):
            return CategoricalDistribution(range(len(given)))
        whole = isinstance(given["low"], int) and isinstance(given["high"], int) and given["high"] > 1
        return (IntDistribution if whole else FloatDistribution)(**given)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The space's {name} should be a list of choices, or as in {{low: 0.1, high: 2.0, log: true}}."
        ) from error


def _with(given: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in settings.items():
        given = merged(given, reduce(lambda inner, key: {key: inner}, reversed(name.split(".")), value))
    return given


def _plain(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    """As JSON holds it, with paths taken from `folder` as a config file's are."""
    return json.loads(
        json.dumps(document, default=lambda path: os.path.relpath(path.resolve(), folder.resolve()))
    )
