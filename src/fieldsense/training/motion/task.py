"""Motion as a task of the training job."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from fieldsense.datasets.labels import marking
from fieldsense.datasets.motion.layout import MotionData, set_aside
from fieldsense.datasets.probing import spread
from fieldsense.engines.graph import Graph
from fieldsense.engines.variants import Arrays
from fieldsense.errors import InputError
from fieldsense.formats.masks import UNKNOWN
from fieldsense.metrics.segmentation import Scores, confusion
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import FLOW_MODEL, History, read_manifest
from fieldsense.runtime.manifest import Manifest, MotionManifest
from fieldsense.runtime.motion import MotionDetector, input_names, memory_names, output_names
from fieldsense.runtime.observer import Observer
from fieldsense.scoring.motion import Watcher
from fieldsense.scoring.motion_survey import check_flow, survey
from fieldsense.sensors.motion.cues import half
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.sizes import Size, size_text
from fieldsense.training.job import Request
from fieldsense.training.loop import Stage
from fieldsense.training.machine import Machine
from fieldsense.training.motion.batches import Batches
from fieldsense.training.motion.config import MotionConfig
from fieldsense.training.motion.examples import Example, Examples
from fieldsense.training.motion.graph import StreamStep
from fieldsense.training.motion.plans import Plan, plans
from fieldsense.training.motion.start import inherited, starting
from fieldsense.training.optimizers import make_optimizer
from fieldsense.training.reach import Extents, note_extents, silence_unreached
from fieldsense.training.segmentation.config import Loss
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.segmentation.loss import SegmentationLoss

log = logging.getLogger(__name__)

_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 40, 1000, 20_000
_CURVE_FRAMES, _CALIBRATION_FRAMES = 16, 16


class MotionTask:
    config_type = MotionConfig
    tolerance = 0.01

    def __init__(self, request: Request, machine: Machine) -> None:
        self._request, self._machine, self._data = request, machine, MotionData(request.dataset)
        start = read_manifest(request.start) if request.start else None
        self.config = config = inherited(request, start)
        data = self._data
        if request.sensors:
            raise InputError("A motion model uses whatever each frame has. Leave out --sensors.")
        runs, val_runs = data.labelled_runs("train"), data.runs("val") if "val" in data.splits else []
        found = survey(data, "train", runs, config.flow == "stored")
        self._val = (
            set(survey(data, "val", val_runs, config.flow == "stored").shots) if val_runs else set_aside(runs)
        )
        self._val_runs, self._pixels = val_runs or runs, (found.motion, found.classes)

        torch.manual_seed(request.seed)
        self.network, manifest = starting(replace(request, config=config), start, data, found)
        self.manifest, self._labelled = manifest, bool(manifest.classes and found.classes.any())
        self._flow_model = config.flow if isinstance(config.flow, Path) else None
        self.usual_outputs: tuple[str, ...] = output_names(manifest)
        observer = Observer(manifest, self._flow_model, 1, description=data.description)
        check_flow(observer, runs)

        room = config.cache_gb * 2**30
        self._train = Examples(data, runs, set(found.shots) - self._val, observer, room)
        if not len(self._train):
            raise InputError(
                f"No labelled frame in {data.root / 'train'} follows another frame. "
                "Put the frame before each in rgb/ too, and number them in order."
            )
        in_order = [shot for run in self._val_runs for shot in run if shot in self._val]
        self._curve = Examples(data, self._val_runs, set(spread(in_order, _CURVE_FRAMES)), observer, room)
        self.frames: dict[str, Sequence[str]] = {
            split: [shot.title for shot in shots]
            for split, shots in (("train", self._train.shots), ("val", in_order))
        }
        stored = [path.stat().st_size for run in runs for shot in run for path in shot.paths.values()]
        poses = [shot.world_from_camera for run in runs for shot in run if shot.world_from_camera is not None]
        contents = np.array(poses).tobytes() + (self._flow_model.read_bytes() if self._flow_model else b"")
        self.fingerprint = repr(
            (found.motion.tolist(), stored, zlib.crc32(contents), start and start.training)
        )

        self._frame_size = working_size(found.size, manifest.size)
        self._plans = plans(
            self.network,
            config,
            self._labelled,
            trained=start is not None and {*manifest.classes} <= {*start.classes},
        )
        by_data = int(np.clip(_EPOCHS * len(self._train) // config.batch_size, _LEAST_STEPS, _MOST_STEPS))
        self.default_steps = sum(plan.steps for plan in self._plans) if config.recipe == "thesis" else by_data
        counts = len(self._train), len(in_order)
        where = size_text(self._frame_size)
        log.info(
            "Training %s at %s: %d frames, %d for validation. %s.",
            manifest.architecture.name,
            where,
            *counts,
            machine,
        )

    def stages(self) -> list[Stage]:
        return [self._stage(number, plan) for number, plan in enumerate(self._plans)]

    def settle(self) -> None:
        seen: Extents = {}
        frames, cues, *_ = self._batches(0, 1)(0)
        for plan in self._plans:
            note_extents(seen, self.network, plan.frozen, partial(self._supervised, plan, frames, cues))
        silence_unreached(seen)

    def attach(self, folder: Path) -> None:
        if self._flow_model:
            onnx.save_model(
                onnx.load_model(self._flow_model, format="protobuf"), folder / FLOW_MODEL
            )  # as one file

    def exported(self) -> tuple[nn.Module, list[Arrays], tuple[str, ...]]:
        example = self._train[len(self._train) // 2]
        odd = min(self._frame_size[0] - 34, 131), min(self._frame_size[1] - 34, 97)
        inputs = [self._inputs(example), self._inputs(example, (max(odd[0], 31), max(odd[1], 31)))]
        return (
            StreamStep(self.network),
            inputs,
            (*self.usual_outputs, *memory_names(self.manifest, first=True)),
        )

    def calibration(self) -> Iterator[Arrays]:
        count = min(_CALIBRATION_FRAMES, self.config.check_frames)
        return (self._inputs(self._train[i]) for i in spread(range(len(self._train)), count))

    def scores(self, graph: Graph) -> list[float]:
        """The mean IoU of moving and static, and that of the classes."""
        tally = self._watcher(self.manifest, graph).sample(self.config.check_frames).tally()
        return [scores.miou for scores in (tally.motion_scores, tally.semantic_scores) if scores]

    def finish(self, manifest: MotionManifest, folder: Path, history: History) -> tuple[Manifest, str]:
        watcher = self._watcher(manifest, Graph(folder, choose(folder, manifest)))
        evaluation = watcher.evaluate(str(self._request.out), "val", degradations=False)
        log.info(
            "Validation IoU of what moves: %.1f%s",
            100 * evaluation.moving_iou,
            " (synthetic)" * manifest.synthetic,
        )
        found = {"moving_iou": evaluation.moving_iou} if np.isfinite(evaluation.moving_iou) else {}
        return manifest.model_copy(update={"validation": found}), watcher.report(evaluation, history)

    def _watcher(self, manifest: MotionManifest, graph: Graph) -> Watcher:
        model = MotionDetector(manifest, graph, description=self._data.description)
        return Watcher(model, self._data, self._val_runs, self._val)

    def _inputs(self, example: Example, size: Size | None = None) -> Arrays:
        width, height = size or example.rgb.shape[1::-1]
        columns, rows = half((width, height))
        frame, previous = (rgb[None, :height, :width].copy() for rgb in (example.rgb, example.known.previous))
        with torch.no_grad():
            past = [one.numpy() for one in self.network.eval().remember(normalise(torch.tensor(previous)))]
        arrays: list[Any] = [frame, example.known.cues[None, :rows, :columns].astype(np.float32)]
        arrays += [previous] * self.network.pictures_past + past
        return dict(
            zip(
                input_names(self.manifest),
                arrays,
                strict=True,
            )
        )

    def _batches(self, number: int, size: int) -> Batches:
        config, classes = self.config, self.manifest.classes
        movable = marking(classes, config.movable)
        movable[UNKNOWN] = True
        share = 0.9 if config.recipe == "thesis" else min(max(256 / max(self._frame_size), 0.45), 1)
        width, height = (
            max(int(min(1.35 * share * side, share * max(self._frame_size), side)) // 32 * 32, 64)
            for side in self._frame_size
        )
        return Batches(
            self._train,
            size,
            config.crop or (width, height),
            config.augmentation,
            bool(self.network.memories),
            movable if config.movable and self._labelled else None,
            (self._request.seed, number),
        )

    def _supervised(self, plan: Plan, frames: Tensor, cues: Tensor) -> tuple[Any, Any]:
        """The supervised outputs for motion and for the classes."""
        x, *before = map(normalise, frames.chunk(1 + bool(self.network.memories), dim=1))
        if not plan.motion:
            return [], self.network.semantic.supervised(x)
        with torch.no_grad():
            past = self.network.remember(before[0]) if before else ()
        return self.network.answers(x, cues.permute(0, 3, 1, 2), next(iter(before), None), past)[:2]

    def _stage(self, number: int, plan: Plan) -> Stage:
        config, name = self.config, self.manifest.architecture.name
        balanced = (
            name == "smsnet++" and config.recipe == "thesis" if config.balance is None else config.balance
        )
        settings = Loss(balance=False, dice=2 * config.loss.dice, full_size=config.loss.full_size)
        weights = self._pixels[0].sum() / self._pixels[0].clip(1) if balanced else None
        for_motion = SegmentationLoss(self._pixels[0], settings, weights)
        for_classes = SegmentationLoss(self._pixels[1], config.loss) if self._labelled else None
        # Behind a frozen stream, only the fusion of the past has anything to learn from the classes.
        teaches = self.network.semantic not in plan.frozen or (self.network.memories and plan.name == "joint")

        def loss(batch: Sequence[Tensor]) -> Tensor:
            motion, semantic = self._supervised(plan, *batch[:2])
            terms = [for_motion(motion, batch[2])] if motion else []
            return sum(
                terms + ([for_classes(semantic, batch[3])] if for_classes and semantic and teaches else [])
            )  # type: ignore[return-value]

        return Stage(
            name=plan.name,
            module=self.network,
            batch=self._batches(number, max(round(config.batch_size * plan.batch), 1)),
            loss=loss,
            optimizer=partial(make_optimizer, self.network, config, self._machine, plan.rate),
            score=self._curve_score if plan.motion else dict,
            schedule=config.schedule,
            share=plan.steps,
            cost=plan.cost,
            frozen=plan.frozen,
        )

    def _curve_score(self) -> dict[str, float]:
        matrix, device = np.zeros((2, 3), np.int64), self._machine.device
        for example in map(self._curve.__getitem__, range(len(self._curve))):
            x, previous = (
                normalise(torch.tensor(rgb[None], device=device))
                for rgb in (example.rgb, example.known.previous)
            )
            cues = torch.tensor(example.known.cues[None], device=device).float().permute(0, 3, 1, 2)
            matrix += confusion(
                example.motion, self.network(x, cues, previous)[0][0].max(dim=0).indices.cpu().numpy(), 2
            )
        return {"iou": float(Scores(matrix).iou[1])} if matrix[1].any() else {}
