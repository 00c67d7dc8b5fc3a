"""`fast` as a task of the training job. Nothing is optimised: the work is the map."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from fieldsense.datasets.localization.layout import Frame, LocalizationData, set_aside
from fieldsense.datasets.probing import spread
from fieldsense.engines.graph import Graph
from fieldsense.engines.variants import Arrays
from fieldsense.errors import InputError
from fieldsense.mapping.atlas import Atlas
from fieldsense.mapping.mapper import SPACING
from fieldsense.networks.registry import LOCALIZATION, build_from
from fieldsense.reports.facts import model_facts
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import MAP, History, read_manifest
from fieldsense.runtime.localization.mapped import OUTPUTS, MapLocalizer, look_input
from fieldsense.runtime.manifest import Architecture, LocalizationManifest, Manifest, Mapped
from fieldsense.scoring.localization import Navigator
from fieldsense.scoring.mapping import Surveyor
from fieldsense.scoring.movers import movers
from fieldsense.sensors.sizes import size_text
from fieldsense.training.config import Config
from fieldsense.training.job import Request
from fieldsense.training.loop import Stage
from fieldsense.training.machine import Machine
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.transfer import load_network

log = logging.getLogger(__name__)

_CALIBRATION_FRAMES = 16


class MappingConfig(Config):
    """`spacing` is how much two mapped views differ at least, as in `separation`."""

    search_space: ClassVar[dict[str, Any]] = {}

    check_frames: PositiveInt = 20
    spacing: NonNegativeFloat = SPACING
    max_error_px: PositiveFloat | None = None


class _Look(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, frame: Tensor) -> tuple[Tensor]:
        return (self.network(normalise(frame)),)


class MappingTask:
    config_type = MappingConfig
    tolerance, default_steps, fingerprint = 0.01, 0, ""
    usual_outputs: tuple[str, ...] = OUTPUTS

    def __init__(self, request: Request, machine: Machine) -> None:
        started, self._request, self._data = time.perf_counter(), request, LocalizationData(request.dataset)
        self.config = config = request.config
        if {*(request.sensors or ["rgb"])} - {"depth"} != {"rgb"}:
            raise InputError("A map is made from rgb, or rgb and depth. Give one of those to --sensors.")
        if config.recipe == "thesis":
            raise InputError(
                "The thesis has no recipe for `fast`. Add --model vlocnet++, or remove --recipe."
            )
        start = read_manifest(request.start) if request.start else None
        earlier = start if isinstance(start, LocalizationManifest) else None
        if earlier and not earlier.map:
            raise InputError(
                f"{request.start} is a {earlier.architecture.name} model. Remove --model, or --from."
            )
        data, runs = self._data, self._data.runs("train")
        if request.sensors and "depth" not in request.sensors:
            runs = [
                [replace(shot, paths={k: p for k, p in shot.paths.items() if k != "depth"}) for shot in run]
                for run in runs
            ]
        segmenter = None if earlier else request.start
        size = request.size or (earlier and earlier.size)
        surveyor = Surveyor(data, runs, size, movers(data, segmenter), config.max_error_px)
        surveyor.diagnose()
        surveyor.found.refuse()

        torch.manual_seed(request.seed)
        options = {"pretrained": config.weights or config.pretrained} | config.network
        self.network: Any = (
            load_network(request.start or "") if earlier else build_from(LOCALIZATION, "fast", **options)
        )
        self._module = _Look(self.network).eval()
        log.info("Mapping %d posed frames at %s.", len(surveyor.shots), size_text(surveyor.size))
        made = surveyor.atlas(
            config.spacing, self._look, Atlas.load(request.start / MAP) if earlier and request.start else None
        )
        found = surveyor.found
        for warning in found.warnings:
            log.warning(warning)
        found.refuse()
        assert made
        self._atlas, self._shots = made

        self._val_runs, self._val = (
            (data.runs("val"), None) if "val" in data.splits else (runs, set_aside(runs))
        )
        # The map keeps every view. Only for validation does it do without those that are set aside.
        kept = np.ones(len(self._atlas.poses), bool)
        kept[len(kept) - len(self._shots) :] = [shot not in (self._val or ()) for shot in self._shots]
        self._held_out = self._atlas.only(kept) if kept.any() else self._atlas
        val = [shot for run in self._val_runs for shot in run if self._val is None or shot in self._val]
        self.frames: dict[str, Sequence[str]] = {
            split: [shot.title for shot in shots] for split, shots in (("train", self._shots), ("val", val))
        }
        self.manifest = LocalizationManifest(
            architecture=Architecture(name="fast", options=self.network.options),
            synthetic=data.synthetic,
            size=surveyor.size,
            camera=surveyor.first.camera,
            map=Mapped(
                views=len(self._atlas.poses),
                points=len(self._atlas.points),
                neighbours_px=found.neighbours_px,
                revisits_px=found.revisits_px,
                seconds=time.perf_counter() - started,
            ),
        )
        log.info("Mapped %(Map)s. %(Poses)s.", model_facts(self.manifest))

    def stages(self) -> list[Stage]:
        return []

    def settle(self) -> None:
        pass

    def attach(self, folder: Path) -> None:
        self._atlas.save(folder / MAP)

    def exported(self) -> tuple[nn.Module, list[Arrays], tuple[str, ...]]:
        fullest = self._atlas.counts[len(self._atlas.counts) - len(self._shots) :].argmax()
        return self._module, [look_input(self._data.read(self._shots[fullest], only_rgb=True).rgb)], OUTPUTS

    def calibration(self) -> Iterator[Arrays]:
        shots = spread(self._shots, min(_CALIBRATION_FRAMES, self.config.check_frames))
        return (look_input(self._data.read(shot, only_rgb=True).rgb) for shot in shots)

    def scores(self, graph: Graph) -> list[float]:
        """The share of the validation frames that are found, each by itself."""
        model = MapLocalizer(self.manifest, graph, self._held_out)
        shots = [shot for run in self._val_runs for shot in run if self._val is None or shot in self._val]
        alone = [[shot] for shot in spread(shots, self.config.check_frames)]
        return [
            float(np.mean([track.quality[0] > 0 for track in Navigator(model, self._data, alone).tracks()]))
        ]

    def finish(self, manifest: LocalizationManifest, folder: Path, history: History) -> tuple[Manifest, str]:
        model = MapLocalizer(manifest, Graph(folder, choose(folder, manifest)), self._held_out)
        return Navigator(model, self._data, self._val_runs, self._val).validated(
            str(self._request.out), history
        )

    def _look(self, frame: Frame) -> NDArray[np.float32]:
        with torch.no_grad():
            return self._module(torch.tensor(look_input(frame.rgb)["frame"]))[0][0].numpy()
