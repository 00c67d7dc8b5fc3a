"""Motion as a task of the training job."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from fieldsense.datasets.motion.layout import MotionData, set_aside
from fieldsense.datasets.probing import spread
from fieldsense.engines.graph import Graph
from fieldsense.engines.variants import Arrays
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.metrics.segmentation import Scores, confusion
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import FLOW_MODEL, History, read_manifest
from fieldsense.runtime.manifest import Manifest, MotionManifest
from fieldsense.runtime.motion import MotionDetector, input_names, memory_names, output_names
from fieldsense.runtime.observer import Observer
from fieldsense.scoring.motion import Watcher
from fieldsense.scoring.motion_survey import check_flow, survey
from fieldsense.sensors.motion.cues import half
from fieldsense.sensors.scale import default_size, working_size
from fieldsense.sensors.sizes import Size, size_text
from fieldsense.training.job import Request
from fieldsense.training.loop import Stage
from fieldsense.training.machine import Machine
from fieldsense.training.motion.batches import Batches
from fieldsense.training.motion.config import MotionConfig
from fieldsense.training.motion.examples import Example, Examples
from fieldsense.training.motion.graph import StreamStep
from fieldsense.training.motion.plans import Plan, plans
from fieldsense.training.motion.start import starting_network
from fieldsense.training.optimizers import make_optimizer
from fieldsense.training.reach import Extents, note_extents, silence_unreached
from fieldsense.training.segmentation.config import Loss
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.segmentation.loss import SegmentationLoss

log = logging.getLogger(__name__)

_THESIS_SIZE = 768, 384
_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 40, 1000, 20_000
_CURVE_FRAMES, _CALIBRATION_FRAMES = 16, 16


class MotionTask:
    config_type = MotionConfig
    tolerance = 0.01

    def __init__(self, request: Request, machine: Machine) -> None:
        self._request, self._machine, self._data = request, machine, MotionData(request.dataset)
        self.config: MotionConfig = request.config
        data, config = self._data, self.config
        if request.sensors:
            raise InputError("A motion model uses whatever each frame has. Leave out --sensors.")
        runs = data.labelled_runs("train")
        found = survey(data, "train", runs)
        self._val_runs = data.runs("val") if "val" in data.splits else []
        self._val = set(survey(data, "val", self._val_runs).shots) if self._val_runs else set_aside(runs)
        self._val_runs = self._val_runs or runs
        self._pixels, self._labelled = (found.motion, found.classes), bool(found.classes.any())

        start = read_manifest(request.start) if request.start else None
        classes, colors = (start.classes, start.colors) if start and not self._labelled else ((), ())
        classes, colors = (data.classes, data.colors) if self._labelled else (classes, colors)
        torch.manual_seed(request.seed)
        self.network, architecture = starting_network(request, start, classes)
        classes, colors = (classes, colors) if self.network.semantic else ((), ())
        if unknown := [name for name in config.movable if name not in classes]:
            raise InputError(
                f"movable: the model has no class {unknown[0]}. {suggestion(unknown[0], classes)}"
            )
        size = (
            working_size(found.size, own)
            if (own := getattr(start, "size", None))
            else default_size(found.size)
        )
        size = request.size or (_THESIS_SIZE if config.recipe == "thesis" and not start else size)
        camera = data.description.camera
        sensing = self._sensing(start, suppressed=any("residual" in shot.paths for shot in found.shots))
        self.manifest = manifest = MotionManifest(
            architecture=architecture,
            classes=classes,
            colors=colors,
            synthetic=data.synthetic,
            size=size,
            camera=camera and camera.resized(camera.size or found.size),
            depth=data.depth_sensor(runs),
            exact=bool(camera) and any({"depth", "right"} & {*shot.paths} for shot in found.shots),
            movable=config.movable,
            smoothing=config.smoothing,
            memories=self.network.memories,
            pictures_past=self.network.pictures_past,
            **sensing,
        )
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
            split: [f"{shot.sequence}/{shot.name}" for shot in shots]
            for split, shots in (("train", self._train.shots), ("val", in_order))
        }
        stored = [path.stat().st_size for run in runs for shot in run for path in shot.paths.values()]
        poses = [shot.world_from_camera for run in runs for shot in run if shot.world_from_camera is not None]
        contents = np.array(poses).tobytes() + (self._flow_model.read_bytes() if self._flow_model else b"")
        self.fingerprint = repr(
            (found.motion.tolist(), stored, zlib.crc32(contents), start and start.training)
        )

        self._frame_size = working_size(found.size, size)
        self._plans = plans(self.network, config, self._labelled, trained=bool(start))
        by_data = int(np.clip(_EPOCHS * len(self._train) // config.batch_size, _LEAST_STEPS, _MOST_STEPS))
        self.default_steps = sum(plan.steps for plan in self._plans) if config.recipe == "thesis" else by_data
        counts = len(self._train), len(in_order)
        where = size_text(self._frame_size)
        log.info(
            "Training %s at %s: %d frames, %d for validation. %s.", architecture.name, where, *counts, machine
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

    def _sensing(self, start: Manifest | None, suppressed: bool) -> dict[str, Any]:
        """How flow is had: as the config says, or else as the model that is fine-tuned had it."""
        config, source = self.config, self.config.flow
        own = {"flow_pixels": config.flow_pixels, "suppress": config.suppress}
        if isinstance(start, MotionManifest) and self._request.start:
            own |= start.model_dump(include=own.keys() - config.model_fields_set)
            if "flow" not in config.model_fields_set:
                source = {"onnx": self._request.start / FLOW_MODEL, "stored": "stored"}.get(start.flow, "dis")  # type: ignore[assignment]
        self._flow_model = source if isinstance(source, Path) else None
        if self._flow_model and not self._flow_model.is_file():
            raise InputError(f"flow is dis, stored or an ONNX file, and there is no file {source}.")
        if suppressed and self._flow_model:
            raise InputError(f"{self._data.root} has no previous frames for a flow model. Remove `flow`.")
        return own | {"flow": "suppressed" if suppressed else "onnx" if self._flow_model else source}

    def _watcher(self, manifest: MotionManifest, graph: Graph) -> Watcher:
        model = MotionDetector(manifest, graph, description=self._data.description)
        return Watcher(model, self._data, self._val_runs, self._val)

    def _inputs(self, example: Example, size: Size | None = None) -> Arrays:
        width, height = size or example.rgb.shape[1::-1]
        columns, rows = half((width, height))
        frame, previous = (rgb[None, :height, :width].copy() for rgb in (example.rgb, example.known.previous))
        with torch.no_grad():
            past = [one.numpy() for one in self.network.eval().remember(normalise(torch.tensor(previous)))]
        arrays = [frame, example.known.cues[None, :rows, :columns].astype(np.float32)]
        return dict(
            zip(
                input_names(self.manifest),
                [*arrays, *[previous] * self.network.pictures_past, *past],
                strict=True,
            )
        )

    def _batches(self, number: int, size: int) -> Batches:
        config, classes = self.config, self.manifest.classes
        movable = np.isin(np.arange(256), [classes.index(name) for name in config.movable])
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
