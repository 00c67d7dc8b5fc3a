"""VLocNet and VLocNet++ as a task of the training job."""

import logging
import math
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fieldsense.datasets.localization.layout import LocalizationData, set_aside
from fieldsense.datasets.probing import spread
from fieldsense.engines.graph import Graph
from fieldsense.engines.variants import Arrays
from fieldsense.errors import InputError
from fieldsense.networks.localization.poses import relative
from fieldsense.networks.localization.vlocnet import VLocNet
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import History, read_manifest
from fieldsense.runtime.localization.lens import camera_for
from fieldsense.runtime.localization.regression import graph_inputs, output_names
from fieldsense.runtime.manifest import Architecture, LocalizationManifest, Manifest, Regression
from fieldsense.sensors.sizes import Size, size_of, size_text
from fieldsense.training.job import Request
from fieldsense.training.localization.batches import Batch, Batches, as_vector
from fieldsense.training.localization.config import RegressionConfig
from fieldsense.training.localization.graph import StreamStep
from fieldsense.training.localization.objective import Objective
from fieldsense.training.localization.optimizers import optimizer_for
from fieldsense.training.localization.plans import Plan, plans
from fieldsense.training.localization.scene import Scene
from fieldsense.training.localization.start import new_network, sizes, slack, stored_model
from fieldsense.training.localization.validation import Validation
from fieldsense.training.loop import Stage
from fieldsense.training.machine import Machine
from fieldsense.training.segmentation.loss import SegmentationLoss
from fieldsense.training.transfer import load_network

log = logging.getLogger(__name__)

_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 100, 5000, 50_000
_FARTHEST = 5
"""How many times its own extent a place may lie from that of a stored model."""
_CALIBRATION_FRAMES = 32


class RegressionTask:
    config_type = RegressionConfig
    tolerance = 0.1

    def __init__(self, request: Request, machine: Machine) -> None:
        self._request, self._machine, self.config = request, machine, request.config
        data, config = LocalizationData(request.dataset), self.config
        if request.sensors:
            raise InputError("A localisation model reads rgb alone. Leave out --sensors.")
        runs, val_runs = data.runs("train"), data.runs("val") if "val" in data.splits else []
        val = {s for run in val_runs for s in run if s.world_from_camera is not None} or set_aside(runs)
        shots = [s for run in runs for s in run if s.world_from_camera is not None and s not in val]

        stored = [stored_model(folder) for folder in self._sources()]
        first = data.read(shots[0], only_rgb=True)
        calibrated = all(map(data.camera, shots))
        camera = camera_for(size_of(first.rgb), first.camera if calibrated else None)
        size, view = sizes(request, camera)
        origin = tuple(np.mean([np.asarray(s.world_from_camera)[:3, 3] for s in shots], axis=0).tolist())
        if stored:
            places = np.array([s.world_from_camera for s in shots])[:, :3, 3]
            if (away_m := math.dist(origin, stored[0][1].origin)) > _FARTHEST * (
                np.ptp(places, axis=0).max() + 1
            ):
                raise InputError(
                    f"These poses lie {away_m:.0f} m from those that {self._sources()[0]} learnt. "
                    "Give them in its world frame, or train a new model."
                )
            size, view, origin = stored[0][0].size, stored[0][1].view, stored[0][1].origin
            if request.size and sizes(request, camera)[0] != size:
                raise InputError(f"{self._sources()[0]} works at {size_text(size)}. Leave out --size.")
        assert view.size
        self._scene = scene = Scene(data, runs, {*shots}, view, origin, calibrated, config.cache_gb * 2**30)
        self._slack, labelled = slack(size, view.size), bool(scene.class_pixels.any())
        self._advise()

        torch.manual_seed(request.seed)
        name, self.network, classes, colors = self._network(data if labelled else None, view.size)
        trained = self.network.tasks if request.start else [str(task) for task in config.single_task]
        self._plans = plans(self.network, config, trained, labelled)
        self._fit_units(trained)
        teaches = labelled and self.network.semantic
        for_classes = SegmentationLoss(scene.class_pixels, config.semantic_loss) if teaches else None
        self._objective = Objective(self.network, config, for_classes, scene.usual_distance_m)

        self._step = StreamStep(self.network)
        poses: Any = [task for task in self.network.tasks if task != "semantics"]
        self._regression = Regression(view=view, origin=origin, poses=poses, memory=self._step.memory)
        self.manifest = LocalizationManifest(
            architecture=Architecture(name=name, options=self.network.options),
            classes=classes if self.network.semantic else (),
            colors=colors if self.network.semantic else (),
            synthetic=data.synthetic,
            size=size,
            camera=camera if calibrated else None,
            regression=self._regression,
        )
        self.usual_outputs = output_names(self.manifest)
        self._val = Validation(self.manifest, data, val_runs or runs, val, config.check_frames)
        self.frames: dict[str, Sequence[str]] = {
            split: [shot.title for shot in chosen]
            for split, chosen in (("train", shots), ("val", self._val.shots))
        }
        lengths = [path.stat().st_size for shot in shots for path in shot.paths.values()]
        donors = [read_manifest(one).training for one in (request.start, *config.single_task.values()) if one]
        self.fingerprint = repr((lengths, zlib.crc32(scene.poses.tobytes()), donors))
        by_data = int(np.clip(_EPOCHS * len(shots) // config.batch_size, _LEAST_STEPS, _MOST_STEPS))
        self.default_steps = (
            int(sum(plan.steps for plan in self._plans)) if config.recipe == "thesis" else by_data
        )
        log.info(
            "Training %s (%s) at %s: %d frames, %d for validation. %s.",
            *(name, ", ".join(self.network.tasks), size_text(view.size), len(shots), len(val), machine),
        )

    def stages(self) -> list[Stage]:
        return [self._stage(number, plan) for number, plan in enumerate(self._plans)]

    def settle(self) -> None:
        """Training sees whole views, so no weight is left unreached."""

    def attach(self, folder: Path) -> None:
        """The graph is all that it needs."""

    def exported(self) -> tuple[nn.Module, list[Arrays], tuple[str, ...]]:
        inputs = [self._inputs(len(self._scene) // 2), self._inputs(0, streamed=False)]
        return self._step, inputs, self.usual_outputs

    def calibration(self) -> Iterator[Arrays]:
        count = min(_CALIBRATION_FRAMES, self.config.check_frames)
        return map(self._inputs, spread(range(len(self._scene)), count))

    def scores(self, graph: Graph) -> list[float]:
        return self._val.scores(graph)

    def finish(self, manifest: LocalizationManifest, folder: Path, history: History) -> tuple[Manifest, str]:
        return self._val.finish(manifest, Graph(folder, choose(folder, manifest)), self._request.out, history)

    def _sources(self) -> list[Path]:
        """The stored localisers that it starts from. The first settles the view and the origin."""
        start, given = self._request.start, self.config.single_task
        if start and given:
            raise InputError("--from and `single_task` both say where to start. Remove one.")
        return [folder for folder in (start, given.get("pose"), given.get("odometry")) if folder]

    def _advise(self) -> None:
        if not self._scene.calibrated:
            log.warning("Without a `camera` in dataset.yaml there are no new views. Expect large errors.")
        elif not self._scene.distances_m.any():
            log.info("Without depth, new views can only turn the camera. Expect larger errors of position.")

    def _network(self, labelled: LocalizationData | None, size: Size) -> tuple[str, VLocNet, Any, Any]:
        """Its name, itself, and its classes with their colours."""
        request, config = self._request, self.config
        donor = request.start or config.single_task.get("semantics")
        source = labelled or (read_manifest(donor) if donor else None)
        classes, colors = (source.classes, source.colors) if source else ((), ())
        if not request.start:
            name = request.model or "vlocnet++"
            return name, new_network(name, config, classes, size), classes, colors
        start = read_manifest(request.start)
        if request.model not in (None, name := start.architecture.name):
            raise InputError(f"{request.start} is a {name} model. Remove --model, or --from.")
        if labelled and not start.classes:
            log.warning("%s has no classes, so the labels are not used.", request.start)
        network = load_network(request.start, classes if start.classes else None, **config.network)
        return name, network, classes, colors

    def _fit_units(self, trained: Sequence[str]) -> None:
        """Tell new layers the scale of the place, of a step, and of the camera."""
        network, scene, view = self.network, self._scene, self._scene.view
        assert view.size
        (width, height), drawn = view.size, self._batches(len(self._plans), 128, 0)(0)
        centre = (2 * view.cx + 1) / width - 1, (2 * view.cy + 1) / height - 1
        network.intrinsics.copy_(torch.tensor([2 * view.fx / width, 2 * view.fy / height, *centre]))
        poses = torch.tensor(drawn.poses)
        if network.head and "pose" not in trained:
            real = torch.tensor(np.array([as_vector(pose) for pose in scene.poses]))
            network.head.fit(torch.cat([poses, real]))
        if network.odometry and "odometry" not in trained:
            if not scene.pairs:
                raise InputError(
                    "No posed frame in train follows another, so there is no odometry to learn. "
                    "Number them in order, or set `network: {tasks: [pose]}` in the config file."
                )
            network.odometry.head.fit(relative(poses[drawn.partners], poses))
        if network.semantic and network.semantic.depth and not self._request.start:
            across_m = 2 * float(poses[:, :3].norm(dim=1).mean())
            network.semantic.depth.usual_m.fill_(scene.usual_distance_m or across_m or 1)

    @torch.no_grad()
    def _inputs(self, index: int, streamed: bool = True) -> Arrays:
        scene = self._scene
        before, picture = map(scene.picture, ([*scene.neighbours[index], index][0], index))
        memory = self._step.eval()(torch.tensor(before[None]))[-1].numpy() if streamed else None
        return graph_inputs(self._regression, picture, memory)

    def _batches(self, number: int, size: int, apart: float) -> Batches:
        settings, seed = self.config.augmentation, (self._request.seed, number)
        return Batches(self._scene, size, self._slack, settings, apart, seed)

    def _stage(self, number: int, plan: Plan) -> Stage:
        config, network = self.config, self.network
        turns = [plan.tasks]
        if config.optimization == "alternating":
            turns = [[task] for task in plan.tasks if task != "semantics" or self._scene.class_pixels.any()]
        apart = {"odometry": 0, "semantics": 1}.get(plan.name, config.augmentation.carried)
        batches = self._batches(number, config.batch_size, apart)

        def loss(given: tuple[int, Batch]) -> Tensor:
            step, batch = given
            if plan.copies and not step and network.odometry:
                network.odometry.start_as(network.encoder)
            return self._objective(batch, plan.tasks, turns[step % len(turns)])

        return Stage(
            name=plan.name,
            module=self._objective,
            batch=lambda step: (step, batches(step)),
            loss=loss,
            optimizer=partial(optimizer_for, self._objective, config, self._machine, plan.rate, len(turns)),
            score=partial(self._val.curves, self._objective, plan.tasks, self._machine.device),
            schedule=config.schedule,
            share=plan.steps,
            cost=plan.cost,
            frozen=plan.frozen,
        )
