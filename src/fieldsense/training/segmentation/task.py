"""Segmentation as a task of the training job."""

import logging
import math
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fieldsense.datasets.holdout import set_aside
from fieldsense.datasets.probing import spread
from fieldsense.datasets.segmentation import Frame, SegmentationData
from fieldsense.engines.graph import Graph
from fieldsense.engines.variants import Arrays, callers
from fieldsense.errors import InputError
from fieldsense.metrics.segmentation import Scores, confusion
from fieldsense.networks.base import Supervised, crop, enlarge
from fieldsense.networks.fast import Fast
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import depth_models, manifest_of
from fieldsense.runtime.manifest import SegmentationManifest
from fieldsense.runtime.segmentation import Segmenter
from fieldsense.runtime.subsets import input_name, output_names, subsets
from fieldsense.scoring.calibration import temperatures
from fieldsense.scoring.segmentation import Examiner
from fieldsense.sensors.derived import Deriver
from fieldsense.sensors.encoding import encoding_name
from fieldsense.sensors.scale import default_size, working_size
from fieldsense.sensors.sizes import Size, size_text
from fieldsense.training.job import Request
from fieldsense.training.loop import Stage
from fieldsense.training.machine import Machine
from fieldsense.training.optimizers import make_optimizer
from fieldsense.training.reach import Extents, note_extents, silence_unreached
from fieldsense.training.segmentation.areas import match_areas
from fieldsense.training.segmentation.batches import Batches, Frames
from fieldsense.training.segmentation.config import THESIS_SIZE, SegmentationConfig
from fieldsense.training.segmentation.graph import EverySubset, normalise
from fieldsense.training.segmentation.inputs import depth_model_files, manifest_fields, open_data
from fieldsense.training.segmentation.loss import SegmentationLoss
from fieldsense.training.segmentation.plans import Plan, plans
from fieldsense.training.segmentation.reuse import reused_experts, warn_of_other_scales
from fieldsense.training.segmentation.start import starting_network

log = logging.getLogger(__name__)

_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 60, 600, 20_000
_CURVE_FRAMES, _CALIBRATION_FRAMES = 24, 32


class SegmentationTask:
    config_type = SegmentationConfig
    tolerance = 0.005

    def __init__(self, request: Request, machine: Machine) -> None:
        self._request, self._machine = request, machine
        config: SegmentationConfig = request.config
        self.config = config
        start = manifest_of(SegmentationManifest, request.start) if request.start else None
        self._data = data = open_data(request, start)
        train, self._val, self._pixels, usual = _split(data)
        self.frames: dict[str, Sequence[str]] = {
            "train": [frame.name for frame in train],
            "val": [frame.name for frame in self._val],
        }
        experts = reused_experts(request, data)
        learnt = start or next(iter(experts.values()), None)
        size = working_size(usual, learnt.size) if learnt else default_size(usual)
        size = request.size or (THESIS_SIZE if config.recipe == "thesis" and not start else size)
        self._frame_size = working_size(usual, size)
        warn_of_other_scales(experts, usual, self._frame_size)
        self._depth_models = depth_model_files(request, start, data)
        stored = [path.stat().st_size for frame in train for path in frame.paths.values()]
        stored += [zlib.crc32(path.read_bytes()) for path in self._depth_models.values()]
        self.fingerprint = repr((self._pixels.tolist(), stored, start and start.training))
        self.fingerprint += "".join(repr(expert.training) for expert in experts.values())
        torch.manual_seed(request.seed)
        self.network, architecture = starting_network(request, start, experts, data)
        manifest = SegmentationManifest(
            task="segmentation",
            architecture=architecture,
            classes=data.classes,
            colors=data.colors,
            **manifest_fields(data, start, experts.values()),
            camera=data.camera,
            size=size,
            synthetic=data.synthetic,
        )
        encodings = {sensor.name: encoding_name(sensor) for sensor in manifest.streams}
        self.manifest = manifest = manifest.model_copy(update={"encodings": encodings})
        self.usual_outputs: tuple[str, ...] = output_names(subsets(len(encodings))[0])
        self._plans = plans(self.network, self.manifest, config, fine_tuning=bool(start))
        by_data = min(max(_EPOCHS * len(train) // config.batch_size, _LEAST_STEPS), _MOST_STEPS)
        self.default_steps = sum(plan.steps for plan in self._plans) if config.recipe == "thesis" else by_data

        room = config.cache_gb * 2**30
        # One thread a call: several frames are read at once, also by forked workers.
        derive = Deriver([*manifest.sensors, *manifest.derived], self._depth_models, threads=1)
        self._train = Frames(data, train, manifest, derive, room)
        self._train.fill()
        self._checked = spread(self._val, config.check_frames)
        self._curve = Frames(data, spread(self._checked, _CURVE_FRAMES), manifest, derive, room)
        log.info(
            "Training %s on %s at %s: %d frames, %d for validation. %s.",
            self.manifest.architecture.name,
            " + ".join(encodings),
            *(size_text(self._frame_size), len(train), len(self._val), machine),
        )

    def stages(self) -> list[Stage]:
        return [self._stage(number, plan) for number, plan in enumerate(self._plans)]

    def settle(self) -> None:
        seen: Extents = {}
        for plan in self._plans:
            crops = [torch.zeros(1, 3, *self._crop(plan)[::-1])] * len(plan.positions)
            note_extents(seen, plan.network, plan.frozen, partial(plan.network, *crops))
        silence_unreached(seen)
        # Only a whole `fast`: a fusion has learnt its experts' scores as they are.
        strength = self._request.config.for_model(self.manifest.architecture.name).match_areas
        if strength and isinstance(self.network, Fast):
            quick = (self._machine.device, self._machine.precision) == ("cpu", "bf16-mixed")
            with torch.autocast("cpu", enabled=quick):
                match_areas(self.network, self._train, strength)

    def attach(self, folder: Path) -> None:
        for name, path in depth_models(folder, self.manifest).items():
            onnx.save_model(onnx.load_model(self._depth_models[name], format="protobuf"), path)  # as one file

    def exported(self) -> tuple[nn.Module, list[Arrays], tuple[str, ...]]:
        whole = _inputs(self._curve, 0)
        odd = {name: np.ascontiguousarray(array[:, 1:98, 3:134]) for name, array in whole.items()}
        outputs = tuple(name for subset in subsets(len(whole)) for name in output_names(subset))
        return EverySubset(self.network), [whole, odd], outputs

    def calibration(self) -> Iterator[Arrays]:
        count = min(_CALIBRATION_FRAMES, self._request.config.check_frames)
        return (_inputs(self._train, i) for i in spread(range(len(self._train)), count))

    def scores(self, graph: Graph) -> list[float]:
        """With all sensors and with each alone: a variant must hold when one fails, too."""
        model = Segmenter(self.manifest, graph)
        examiner = Examiner(model, self._data, self._checked)
        return list(examiner.subset_scores([model.sensors, *model.fallbacks]).values())

    def finish(
        self, manifest: SegmentationManifest, folder: Path, history: list[dict[str, Any]]
    ) -> tuple[SegmentationManifest, str]:
        graph = Graph(folder, choose(folder, manifest), callers=callers())
        found = temperatures(Examiner(Segmenter(manifest, graph), self._data, self._checked))
        manifest = manifest.model_copy(update={"temperatures": found})
        examiner = Examiner(Segmenter(manifest, graph), self._data, self._val)
        evaluation = examiner.evaluate(str(self._request.out), "val", degradations=False)
        log.info("Validation mIoU: %.1f%s", 100 * evaluation.miou, " (synthetic)" * manifest.synthetic)
        manifest = manifest.model_copy(update={"validation": {"miou": evaluation.miou}})
        return manifest, examiner.report(evaluation, history)

    def _stage(self, number: int, plan: Plan) -> Stage:
        config = self._request.config.for_model(plan.model)
        criterion = SegmentationLoss(self._pixels.sum(axis=0), config.loss)

        def loss(batch: tuple[list[Tensor], Tensor]) -> Tensor:
            return criterion(_supervised(plan, list(map(normalise, batch[0]))), batch[1])

        return Stage(
            name=plan.name,
            module=plan.network,
            batch=Batches(
                self._train,
                self._pixels,
                plan.positions,
                max(round(config.batch_size * plan.batch), 1),
                self._crop(plan),
                config.augmentation,
                config.rare,
                (self._request.seed, number),
            ),
            loss=loss,
            optimizer=partial(
                make_optimizer,
                plan.network,
                config,
                self._machine,
                plan.rate,
                plan.encoder_rate,
                plan.encoder,
            ),
            score=partial(self._curve_score, plan),
            schedule=config.schedule,
            share=plan.steps,
            cost=plan.cost,
            frozen=plan.frozen,
        )

    def _crop(self, plan: Plan) -> Size:
        config = self._request.config.for_model(plan.model)
        return config.crop or _default_crop(self._frame_size, whole=config.recipe == "thesis")

    def _curve_score(self, plan: Plan) -> dict[str, float]:
        matrices = []
        for index in range(len(self._curve)):
            pictures = self._curve.encoded(index)
            xs = [
                normalise(torch.tensor(pictures[i][None], device=self._machine.device))
                for i in plan.positions
            ]
            predicted = _logits(plan, xs)[0].max(dim=0).indices.cpu().numpy()
            matrices.append(confusion(self._curve[index].labels, predicted, len(self.manifest.classes)))
        miou = Scores(np.sum(matrices, axis=0)).miou
        return {} if math.isnan(miou) else {"miou": miou}


def _supervised(plan: Plan, xs: Sequence[Tensor]) -> list[Supervised]:
    outputs = plan.network.supervised(*xs)
    if plan.output is None:
        return [output for output in outputs if output.weight]
    return [outputs[plan.output]._replace(weight=1)]


def _logits(plan: Plan, xs: Sequence[Tensor]) -> Tensor:
    """Those that the stage trains, at full size."""
    if not plan.output:
        return plan.network(*xs)
    (output,) = _supervised(plan, xs)
    return crop(enlarge(output.logits, output.stride), xs[0])


def _inputs(frames: Frames, index: int) -> Arrays:
    return {input_name(i): picture[None] for i, picture in enumerate(frames.encoded(index))}


def _split(data: SegmentationData) -> tuple[list[Frame], list[Frame], NDArray[np.int64], Size]:
    """The training frames, the validation frames, the former's class counts and their usual size."""
    train, pixels, sizes = _labelled(data, "train")
    if "val" in data.splits and data.frames("val"):
        val = _labelled(data, "val")[0]
    elif len(train) < 2:
        raise InputError(f"{data.root / 'train'} has one labelled frame. Label at least one more.")
    else:
        kept, aside = set_aside([frame.name for frame in train], pixels > 0)
        train, val, pixels = [train[i] for i in kept], [train[i] for i in aside], pixels[kept]
    if absent := [name for name, count in zip(data.classes, pixels.sum(axis=0), strict=True) if not count]:
        log.warning("These classes have no pixel in train, and will not be learnt: %s.", ", ".join(absent))
    return train, val, pixels, max(sorted(set(sizes)), key=sizes.count)


def _labelled(data: SegmentationData, split: str) -> tuple[list[Frame], NDArray[np.int64], list[Size]]:
    for note in data.skipped(split).notes:
        log.warning(note)
    survey = data.survey(data.frames(split))
    useful = np.flatnonzero(survey.pixels.any(axis=1))
    if not useful.size:
        raise InputError(f"{data.root / split} has no labelled pixel. Check `classes` and `ignore`.")
    return [survey.frames[i] for i in useful], survey.pixels[useful], survey.sizes


def _default_crop(frame: Size, whole: bool) -> Size:
    """The thesis keeps about 0.85 of each side. Smaller crops give a short run more steps."""
    sides = [0.9 * side if whole else min(side, max(224, 0.35 * max(frame))) for side in frame]
    width, height = (max(int(side) // 32 * 32, 64) for side in sides)
    return width, height
