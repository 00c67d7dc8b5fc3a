"""`train` for any task: optimise, export, check the variants, and write the model folder."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

import torch
from safetensors.torch import save
from torch import nn

from fieldsense.engines.graph import Graph
from fieldsense.engines.variants import Arrays, machine_id
from fieldsense.errors import InputError
from fieldsense.reports.progress import duration
from fieldsense.runtime.choice import Probe, choose
from fieldsense.runtime.folder import HISTORY, REPORT, WEIGHTS, building, read_manifest, write_manifest
from fieldsense.runtime.manifest import Manifest, Provenance
from fieldsense.sensors.sizes import Size
from fieldsense.training.config import Config
from fieldsense.training.export import REFERENCE, export, quantise, try_variants
from fieldsense.training.loop import Run, Stage
from fieldsense.training.machine import Machine

log = logging.getLogger(__name__)

_RECORDED = "fieldsense", "torch", "timm", "lightning", "onnx", "openvino", "nncf", "numpy"


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked of `train`."""

    dataset: Path
    out: Path
    model: str | None
    sensors: Sequence[str] | None
    minutes: float | None
    steps: int | None
    seed: int
    size: Size | None
    start: Path | None
    config: Any
    """The task's own subclass of `Config`."""


class Task(Protocol):
    """What a task brings to training. Its constructor takes the `Request` and the `Machine`."""

    frames: dict[str, Sequence[str]]
    """The names of the training and the validation samples."""
    fingerprint: str
    """Changes when the training data or the starting weights do."""
    default_steps: int
    usual_outputs: tuple[str, ...]
    """Those of a call when nothing has failed. Only they get int8, so a touchy fallback cannot slow them."""
    tolerance: float
    """How far a variant's validation scores may fall."""

    @property
    def manifest(self) -> Manifest: ...

    @property
    def network(self) -> nn.Module: ...

    @property
    def config(self) -> Config:
        """The settings in force."""

    def stages(self) -> list[Stage]: ...

    def settle(self) -> None:
        """Make any last change to the trained weights."""

    def attach(self, folder: Path) -> None:
        """Write what else the model needs in order to run."""

    def exported(self) -> tuple[nn.Module, list[Arrays], tuple[str, ...]]:
        """The module to export, inputs to check it on, and its outputs' names, the main answer first."""

    def calibration(self) -> Iterator[Arrays]:
        """Training inputs, for int8."""

    def scores(self, graph: Graph) -> list[float]:
        """On validation data. Higher is better."""

    def finish(self, manifest: Any, folder: Path, history: list[dict[str, Any]]) -> tuple[Manifest, str]:
        """The manifest with what validation adds to it, and the report."""


def run_job(task: Task, request: Request, machine: Machine, command: str, force: bool) -> None:
    out = request.out.resolve()
    pruning = request.start and read_manifest(request.start).pruning
    run = _fitted(task, request, machine)
    if run.pace.refitted:
        log.info("The schedule was refitted to the time left, so --steps repeats this run only nearly.")
    if run.stages:
        log.info("Trained for %d steps in %s.", run.pace.steps_taken, duration(run.pace.elapsed_s))
    log.info("Exporting.")
    provenance = Provenance(
        command=command,
        seed=request.seed,
        steps=run.pace.steps_taken,
        seconds=run.pace.elapsed_s,
        device=str(machine),
        frames={split: len(names) for split, names in task.frames.items()},
        config=task.config.model_dump(mode="json"),
        versions={name: metadata.version(name) for name in _RECORDED},
    )
    task.settle()
    with building(out, force) as folder:
        manifest = _package(task, folder).model_copy(update={"training": provenance, "pruning": pruning})
        manifest, report = task.finish(manifest, folder, run.history)
        (folder / REPORT).write_text(report, encoding="utf-8")
        (folder / HISTORY).write_text(json.dumps(run.history), encoding="utf-8")
        write_manifest(folder, manifest)
    run.checkpoint.unlink()
    log.info("Wrote %s. It runs on %s here.", request.out, choose(out, manifest).name)


def run_trial(task: Task, request: Request, machine: Machine) -> float:
    """Train, and keep nothing but the mean of the validation scores."""
    run = _fitted(task, request, machine)
    task.settle()
    with tempfile.TemporaryDirectory(dir=run.checkpoint.parent) as scratch:
        _export(task, Path(scratch))
        score = fmean(task.scores(Graph(Path(scratch), REFERENCE)))
    run.checkpoint.unlink()
    return score


def _fitted(task: Task, request: Request, machine: Machine) -> Run:
    # Named by all that shapes the run, so that only the same command resumes it.
    identity = repr(
        (request.minutes, request.steps, request.seed, request.config, task.frames, task.fingerprint)
    )
    digest = hashlib.sha256((identity + task.manifest.model_dump_json()).encode()).hexdigest()[:12]
    out = request.out.resolve()
    run = Run(
        task.stages(),
        machine,
        out.with_name(f"{out.name}.training") / f"{digest}.checkpoint",
        steps=request.steps or task.default_steps,
        minutes=request.minutes,
        seed=request.seed,
    )
    run.fit()
    if starved := [
        stage.name for stage, steps in zip(run.stages, run.pace.lengths, strict=True) if not steps
    ]:
        run.checkpoint.unlink()
        raise InputError(f"The budget left no step for the stage '{starved[0]}'. Raise --minutes or --steps.")
    return run


def _export(task: Task, folder: Path) -> Probe:
    task.network.to(memory_format=torch.contiguous_format)
    task.attach(folder)
    module, examples, outputs = task.exported()
    export(module, examples, outputs, folder)
    return Probe(examples[0], outputs[:1], Graph(folder, REFERENCE)(examples[0], outputs[:1])[0])


def _package(task: Task, folder: Path) -> Manifest:
    network, probe = task.network, _export(task, folder)
    (folder / WEIGHTS).write_bytes(save({key: x.contiguous() for key, x in network.state_dict().items()}))
    probe.save(folder)
    log.info("Calibrating int8, and checking each engine on validation data.")
    write_int8 = partial(quantise, folder, list(task.calibration()), task.usual_outputs)
    found = {
        "variants": try_variants(folder, probe, task.scores, task.tolerance, write_int8),
        "machine": machine_id(),
        "parameters": sum(weight.numel() for weight in network.parameters()),
    }
    return task.manifest.model_copy(update=found)
