"""Pruning as a task of the training job: a stage that ranks, then rounds of a cut and fine-tuning."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fieldsense.engines.graph import Graph
from fieldsense.engines.variants import callers
from fieldsense.errors import InputError
from fieldsense.networks.base import SegmentationNetwork, Supervised
from fieldsense.networks.experts import ExpertFusion, Opinion
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.manifest import Footprint, Method, Pruning, SegmentationManifest
from fieldsense.runtime.segmentation import Segmenter
from fieldsense.runtime.subsets import subsets
from fieldsense.scoring.segmentation import Examiner
from fieldsense.sensors.sizes import size_text
from fieldsense.training.job import Request
from fieldsense.training.loop import Stage
from fieldsense.training.machine import Machine
from fieldsense.training.operations import operations, operations_by_module
from fieldsense.training.pruning.channels import Channels
from fieldsense.training.pruning.layers import add_spread
from fieldsense.training.pruning.selection import Costs, select
from fieldsense.training.pruning.wiring import Wiring, trace
from fieldsense.training.segmentation.task import SegmentationTask
from fieldsense.training.transfer import class_axes

log = logging.getLogger(__name__)

_LEAST_STEPS = 300
_SHOWN_BATCHES = 3
"""What `hand_over` sees."""
_MOMENTUM = 0.1
_MEMORY = 0.5
"""The weight that scores keep after a cut."""
_HALF = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def wire(network: SegmentationNetwork[Any], axes: dict[str, list[int]], masked: bool = False) -> Wiring:
    """Over training's outputs and every subset of the sensors. `axes` are those of `class_axes`.

    With `masked`, the last layer of each residual branch is first freed from its shortcut.
    """

    def run() -> list[Any]:
        xs = [torch.zeros(1, 3, 128, 128) for _ in network.streams]
        features = network.sense_all(xs)
        chosen = ([one if i in some else None for i, one in enumerate(features)] for some in subsets(len(xs)))
        experts = network.experts if isinstance(network, ExpertFusion) else []
        alone = [expert.supervised(xs[0]) for expert in experts]
        return [*map(network.decode, chosen), network.supervised(*xs), alone]

    fixed = {(key, axis) for key, some in axes.items() for axis in some}
    if masked:
        for layer in trace(network, run, fixed).branch_ends:
            add_spread(layer)
    return trace(network, run, fixed)


class _AlsoAlone(SegmentationNetwork[Opinion]):
    """A fusion whose loss also reads each expert, which must still answer when the other sensors fail."""

    def __init__(self, fusion: ExpertFusion) -> None:
        super().__init__()
        self.fusion, self.streams, self.stride = fusion, fusion.streams, fusion.stride

    def decode(self, features: Sequence[Opinion | None]) -> Tensor:
        return self.fusion.decode(features)

    def supervised(self, *xs: Tensor) -> list[Supervised]:
        opinions = self.sense_all(xs)
        alone = [Supervised(opinion.logits, self.stride, 0.5) for opinion in opinions if opinion]
        return [Supervised(self.decode(opinions), self.stride, 1), *alone]


class PruningTask(SegmentationTask):
    """Fine-tunes `request.start` while it removes the share `remove` of its operations."""

    def __init__(
        self, request: Request, machine: Machine, remove: float, method: Method, rounds: int
    ) -> None:
        super().__init__(request, machine)
        assert request.start
        self._start, self._remove, self._method, self._rounds = request.start, remove, method, rounds
        self.default_steps = max(self.default_steps // 4, _LEAST_STEPS)
        self.fingerprint += repr((remove, method, rounds))
        start = manifest_of(SegmentationManifest, request.start)
        graph = Graph(request.start, choose(request.start, start), callers=callers())
        self._unpruned = Examiner(Segmenter(start, graph), self._data, self._val)
        self._parameters = start.parameters

        wiring = wire(self.network, class_axes(start), masked=method == "thesis")
        counts = operations_by_module(self.network, self._frame_size)
        by_layer = {layer: counts[name] for name, layer in self.network.named_modules()}
        self._channels, self._costs = Channels(self.network, wiring), Costs(wiring, by_layer, counts[""])
        if remove > (most := 1 - self._costs.least / self._costs.total):
            raise InputError(
                f"{request.start} can lose at most {int(100 * most)}% of its operations. "
                f"Give --remove {int(100 * most) / 100} or less, or train a smaller model."
            )

    def stages(self) -> list[Stage]:
        """Half of the steps follow the last cut."""
        return [self._round(cuts) for cuts in range(self._rounds + 1)]

    def finish(
        self, manifest: SegmentationManifest, folder: Path, history: list[dict[str, Any]]
    ) -> tuple[SegmentationManifest, str]:
        manifest, report = super().finish(manifest, folder, history)
        miou = self._unpruned.evaluate(str(self._start), "val", degradations=False).miou
        before = Footprint(operations=self._costs.total, parameters=self._parameters, miou=miou)
        after = Footprint(
            operations=operations(self.network, self._frame_size),
            parameters=manifest.parameters,
            miou=manifest.validation["miou"],
        )
        for name, one in {"Before": before, "After": after}.items():
            log.info(
                "%s: %.2f G multiply-accumulates at %s, %.2f M parameters, validation mIoU %.1f%s.",
                *(name, one.operations / 1e9, size_text(self._frame_size), one.parameters / 1e6),
                *(100 * one.miou, " (synthetic)" * manifest.synthetic),
            )
        pruning = Pruning(method=self._method, size=self._frame_size, before=before, after=after)
        return manifest.model_copy(update={"pruning": pruning}), report

    def _round(self, cuts: int) -> Stage:
        last, left = cuts == self._rounds, (1 - self._remove) ** (cuts / self._rounds)
        plan = replace(
            self._plans[0],  # for the rates that suit the architecture
            name=f"round {cuts}" if cuts else "ranking",
            network=_AlsoAlone(self.network) if isinstance(self.network, ExpertFusion) else self.network,
            positions=range(len(self.network.streams)),
            frozen=(),
            output=None,
        )
        stage = self._stage(cuts, plan)
        return replace(
            stage,
            module=self._channels,
            loss=partial(self._loss, stage, ranking=not last and self._method != "l1"),
            optimizer=partial(self._begin, stage, left),
            share=self._rounds if last else 1,
            cost=0.4 + 0.6 * left,
        )

    def _begin(self, stage: Stage, left: float) -> torch.optim.Optimizer:
        """Cut to the share `left` of the operations, unless that was done before an interruption."""
        channels, before = self._channels, self._channels.alive.cpu()
        scores = (channels.l1() if self._method == "l1" else channels.taylor).cpu()
        alive = select(self._costs, before, scores, left * self._costs.total, self._method != "taylor")
        if not torch.equal(alive, before):
            channels.hand_over(alive, partial(self._show, stage))
            channels.keep(alive)
            channels.taylor *= _MEMORY
            for norm in self._norms():
                norm.get_buffer("num_batches_tracked").zero_()
        # New tensors are laid out alike, whether they come from a cut or from a checkpoint.
        self.network.to(memory_format=torch.channels_last)
        optimizer = stage.optimizer()
        optimizer.register_step_post_hook(lambda *_: channels.tally())
        return optimizer

    def _show(self, stage: Stage) -> None:
        device, half = self._machine.device, _HALF.get(self._machine.precision)
        self.network.eval()
        with torch.autocast(device, half, enabled=bool(half)):
            for step in range(_SHOWN_BATCHES):
                pictures, labels = stage.batch(step)
                stage.loss(([picture.to(device) for picture in pictures], labels.to(device)))
        self.network.train()

    def _loss(self, stage: Stage, batch: Any, ranking: bool) -> Tensor:
        for norm in self._norms():
            # A plain mean at first, so that nothing is left of the statistics from before a cut.
            norm.momentum = max(_MOMENTUM, 1 / (int(norm.get_buffer("num_batches_tracked")) + 1))
        if not ranking:
            return stage.loss(batch)
        with self._channels.watched():
            return stage.loss(batch)

    def _norms(self) -> list[nn.BatchNorm2d]:
        return [module for module in self.network.modules() if isinstance(module, nn.BatchNorm2d)]
