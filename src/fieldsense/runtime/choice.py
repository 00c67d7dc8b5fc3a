"""Choosing the fastest variant that gives the right answers on this machine."""

import json
import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from fieldsense.engines.graph import Graph, timings_ms
from fieldsense.engines.variants import VARIANTS, Arrays, Variant, machine_id
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.formats.outputs import cache_folder, write_atomically
from fieldsense.runtime.folder import PROBE
from fieldsense.runtime.manifest import Manifest

log = logging.getLogger(__name__)

_AGREEMENT = 0.99
"""What a variant needs on the stored input, unless it passed validation with less."""
_DRIFT = 0.01
_SCORE_SLACK = 0.05
"""Answers that are scores, not labels, are equal within this share of the largest."""
_INT8_SHARE = 0.8
"""int8 comes first only within this share of the floats' time: a few validation frames can hide its loss."""
_RETRY_S = 24 * 3600
"""An engine that failed may only have been busy, so it is tried again after this long."""


@dataclass(frozen=True)
class Probe:
    """A stored input, and what the fp32 network made of it. The first output holds the task's answers."""

    inputs: Arrays
    outputs: tuple[str, ...]
    answers: NDArray[Any]

    def save(self, folder: Path) -> None:
        arrays: dict[str, Any] = {"outputs": np.array(self.outputs), "answers": self.answers, **self.inputs}
        np.savez_compressed(folder / PROBE, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            with np.load(folder / PROBE, allow_pickle=False) as file:
                inputs = dict(file)
            outputs, answers = tuple(inputs.pop("outputs").tolist()), inputs.pop("answers")
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise InputError(f"{folder / PROBE} is missing or damaged. Copy the model again.") from error
        return cls(inputs, outputs, answers)

    def measure(self, graph: Graph) -> tuple[float, float] | None:
        """The share of equal answers and the time in ms, or None if the engine cannot run the graph."""
        try:
            answers = graph(self.inputs, self.outputs)[0]
        except Exception as error:  # Each engine and driver has its own types.
            log.warning("%s is left out: %s", graph.variant.name, _cause(error))
            return None
        times = timings_ms(lambda: graph(self.inputs, self.outputs), seconds=0.3)
        slack = _SCORE_SLACK * np.abs(self.answers).max() if answers.dtype.kind == "f" else 0
        return float(np.isclose(answers, self.answers, 0, slack).mean()), float(np.median(times))


def choose(folder: Path, manifest: Manifest, engine: str | None = None) -> Variant:
    """The fastest sound variant: of all, of one engine, or the one of that name."""
    names = dict.fromkeys([*(variant.engine for variant in VARIANTS.values()), *VARIANTS])
    if engine and engine not in names:
        raise InputError(f"There is no engine named {engine}. {suggestion(engine, names)}")
    sound = ranking(folder, manifest)
    for variant in sound:
        if engine in (None, variant.engine, variant.name) and variant.runs_here():
            return variant
    if not sound:
        raise InputError(f"No engine gives the stored answers of {folder}. Copy the model folder again.")
    raise InputError(
        f"{engine} does not run {folder} here, or not accurately enough. "
        f"Choose from: {', '.join(variant.name for variant in sound if variant.runs_here())}."
    )


def choices(folder: Path, manifest: Manifest, engine: str | None) -> list[Variant]:
    """The one that `choose` gives for a named engine, or else all that are sound, fastest first."""
    best = choose(folder, manifest, engine)
    return [best] if engine else [variant for variant in ranking(folder, manifest) if variant.runs_here()]


def ranking(folder: Path, manifest: Manifest) -> list[Variant]:
    """The sound variants, fastest first. On a new machine they are measured once."""
    machine = machine_id()
    if machine == manifest.machine:
        return _by_time({name: trial.ms for name, trial in manifest.variants.items() if trial.kept})
    cache = cache_folder(manifest.model_dump_json().encode()) / f"{machine}.json"
    if cache.exists():
        times = json.loads(cache.read_bytes())
        if None not in times.values() or abs(time.time() - cache.stat().st_mtime) < _RETRY_S:
            return _by_time(times)
    log.info("Checking and timing the engines on this machine, once.")
    times = dict(_sound_times(folder, manifest))
    if sound := _by_time(times):
        with suppress(OSError):  # a robot's disk may be read-only
            write_atomically(cache, json.dumps(times).encode())
    return sound


def _sound_times(folder: Path, manifest: Manifest) -> Iterable[tuple[str, float | None]]:
    """The time of each variant that gives the stored answers, and None for each that fails to run."""
    probe = Probe.load(folder)
    for name, variant in VARIANTS.items():
        trial = manifest.variants.get(name)
        if (trial and not trial.kept) or variant.file not in manifest.files or not variant.runs_here():
            continue
        needed = min(_AGREEMENT, trial.agreement - _DRIFT) if trial else _AGREEMENT
        measured = probe.measure(Graph(folder, variant))
        if not measured or measured[0] >= needed:
            yield name, measured[1] if measured else None


def _cause(error: Exception) -> str:
    """Engines put their source files first, and the cause last."""
    return " ".join(str(error).split())[-200:]


def _by_time(times: Mapping[str, float | None]) -> list[Variant]:
    ran = {VARIANTS[name]: ms for name, ms in times.items() if ms is not None and name in VARIANTS}
    return sorted(ran, key=lambda one: ran[one] / (_INT8_SHARE if one.precision == "int8" else 1))
