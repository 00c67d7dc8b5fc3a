"""`fast` as a task of the training job. Nothing is optimised: the work is the map."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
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
from fieldsense.runtime.folder import MAP, History, manifest_of, read_manifest
from fieldsense.runtime.localization.mapped import OUTPUTS, MapLocalizer, look_input
from fieldsense.runtime.manifest import Architecture, LocalizationManifest, Manifest, Mapped
from fieldsense.scoring.localization import Navigator
from fieldsense.scoring.mapping import Surveyor
from fieldsense.scoring.movers import movers
from fieldsense.sensors.sizes import size_text
from fieldsense.streams.sequences import Shot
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
        started, config, earlier = time.perf_counter(), request.config, _earlier_map(request)
        self._request, self.config, self._data = request, config, LocalizationData(request.dataset)
        data, runs = self._data, _mapping_runs(self._data, request.sensors)
        self._val_runs = data.runs("val") if "val" in data.splits else runs
        val = {*chain(*self._val_runs)} if "val" in data.splits else set_aside(runs)
        self._val = [shot for shot in chain(*self._val_runs) if shot in val]
        stored = manifest_of(LocalizationManifest, earlier) if earlier else None
        size = request.size or (stored.size if stored else None)
        surveyor = Surveyor(
            data, runs, size, movers(data, None if earlier else request.start), config.max_error_px
        )
        surveyor.diagnose()
        surveyor.found.refuse()

        torch.manual_seed(request.seed)
        options = {"pretrained": config.weights or config.pretrained} | config.network
        self.network: Any = load_network(earlier) if earlier else build_from(LOCALIZATION, "fast", **options)
        self._module = _Look(self.network).eval()
        log.info("Mapping %d posed frames at %s.", len(surveyor.shots), size_text(surveyor.size))
        made = surveyor.atlas(config.spacing, self._look, Atlas.load(earlier / MAP) if earlier else None)
        found = surveyor.found
        for warning in found.warnings:
            log.warning(warning)
        found.refuse()
        assert made
        self._atlas, self._shots = made

        # The map keeps every view. Only for validation does it do without those that are set aside.
        kept = np.ones(len(self._atlas.poses), bool)
        kept[len(kept) - len(self._shots) :] = [shot not in val for shot in self._shots]
        self._held_out = self._atlas.only(kept) if kept.any() else self._atlas
        self.frames: dict[str, Sequence[str]] = {
            split: [shot.title for shot in shots]
            for split, shots in (("train", self._shots), ("val", self._val))
        }
        self.manifest = LocalizationManifest(
            architecture=Architecture(name="fast", options=self.network.options),
            synthetic=data.synthetic,
            size=surveyor.size,
            camera=(stored or surveyor.first).camera,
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
        alone = [[shot] for shot in spread(self._val, self.config.check_frames)]
        return [
            float(np.mean([track.quality[0] > 0 for track in Navigator(model, self._data, alone).tracks()]))
        ]

    def finish(self, manifest: LocalizationManifest, folder: Path, history: History) -> tuple[Manifest, str]:
        model = MapLocalizer(manifest, Graph(folder, choose(folder, manifest)), self._held_out)
        return Navigator(model, self._data, self._val_runs, {*self._val}).validated(
            str(self._request.out), history
        )

    def _look(self, frame: Frame) -> NDArray[np.float32]:
        with torch.no_grad():
            return self._module(torch.tensor(look_input(frame.rgb)["frame"]))[0][0].numpy()


def _earlier_map(request: Request) -> Path | None:
    """The model whose map is added to. A segmentation model only says what can move."""
    if request.config.recipe == "thesis":
        raise InputError("The thesis has no recipe for `fast`. Add --model vlocnet++, or remove --recipe.")
    start = read_manifest(request.start) if request.start else None
    if not isinstance(start, LocalizationManifest):
        return None
    if not start.map:
        raise InputError(f"{request.start} is a {start.architecture.name} model. Remove --model, or --from.")
    return request.start


def _mapping_runs(data: LocalizationData, sensors: Sequence[str] | None) -> list[list[Shot]]:
    if {*(sensors or ["rgb"])} - {"depth"} != {"rgb"}:
        raise InputError("A map is made from rgb, or rgb and depth. Give one of those to --sensors.")
    unused = None if not sensors or "depth" in sensors else "depth"
    return [
        [replace(shot, paths={kind: at for kind, at in shot.paths.items() if kind != unused}) for shot in run]
        for run in data.runs("train")
    ]
