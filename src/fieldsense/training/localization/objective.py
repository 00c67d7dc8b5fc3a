"""What a VLocNet minimises: Eq. 7.16, with each learnt weight applied once, to an error."""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.networks.localization.fusion import Past, rays
from fieldsense.networks.localization.poses import normalised, relative, rotation
from fieldsense.networks.localization.vlocnet import Answer, VLocNet
from fieldsense.training.localization.batches import Batch
from fieldsense.training.localization.config import RegressionConfig
from fieldsense.training.localization.loss import Weights, distances, inconsistency
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.segmentation.loss import SegmentationLoss

_WORST_SLIP = 0.5
"""The most noise on a previous pose, in the spread of all poses: new frames go worse than training's."""


class Objective(nn.Module):
    """The network, with the weights that only its training has."""

    def __init__(
        self,
        network: VLocNet,
        config: RegressionConfig,
        for_classes: SegmentationLoss | None,
        distance_m: float,
    ) -> None:
        super().__init__()
        self.network, self._config, self._for_classes, self._distance_m = (
            network,
            config,
            for_classes,
            distance_m,
        )
        fixed = None if config.beta is None else torch.tensor([1, config.beta])
        heads = {"pose": network.head, "odometry": network.odometry and network.odometry.head}
        self.weights = nn.ModuleDict(
            {task: Weights(head.spread[2:4] / 2, fixed) for task, head in heads.items() if head}
            | {"semantics": Weights(torch.ones(1), None if fixed is None else fixed[:1])}
        )
        teaches = network.head and config.coordinates and distance_m
        self.coordinates = nn.Conv2d(network.encoder.width("res4"), 3, 1) if teaches else None

    def forward(self, batch: Batch, tasks: Collection[str], scored: Collection[str]) -> Tensor:
        """The streams of `tasks` run, and the errors of those that are `scored` count."""
        answer = self.answer(batch.rgb, batch.partners, tasks, batch.follows)
        terms = []
        with torch.autocast(batch.poses.device.type, enabled=False):
            if answer.pose is not None and "pose" in scored:
                terms += self._global(answer, batch)
            if answer.motion is not None and "odometry" in scored:
                true = relative(batch.poses[batch.partners], batch.poses)
                errors = distances(normalised(answer.motion), true)
                terms.append(self.weights["odometry"](_mean(errors, batch.follows)))
            if self._for_classes and "semantics" in scored:
                terms.append(self.weights["semantics"](self._for_classes(answer.semantic, batch.labels)))
                if answer.depth_m is not None:
                    true, measured = _cells(batch.depth_m, answer.depth_m)
                    terms.append(_mean((answer.depth_m / true).log().abs().flatten(), measured.flatten()))
        return torch.stack(terms).sum()

    def answer(
        self, rgb: Tensor, partners: Tensor, tasks: Collection[str], follows: Tensor | None = None
    ) -> Answer:
        """A network that reads the previous pose gets its own answer for that frame, never the truth."""
        network, x, memory = self.network, normalise(rgb), {}
        if network.prior and "pose" in tasks:
            modes = {module: module.training for module in network.modules()}
            with torch.no_grad():
                guess = network.eval()(x, tasks={*tasks} - {"odometry"}).memory["pose"]
            torch.clear_autocast_cache()  # its copies of the weights would pass no gradient on
            for module, mode in modes.items():
                module.training = mode
            if self.training:
                guess += torch.randn_like(guess) * _WORST_SLIP * torch.rand_like(guess[:, :1]) ** 2
            starts = partners == torch.arange(len(x), device=x.device)
            memory["pose"] = guess[partners] * ~starts[:, None]
        return network(x, Past(memory, partners=partners, follows=follows), tasks)

    def _global(self, answer: Answer, batch: Batch) -> list[Tensor]:
        assert answer.pose is not None
        pose = normalised(answer.pose)
        errors = distances(pose, batch.poses).mean(0)
        if self._config.consistency:
            moved = batch.follows & (batch.partners != torch.arange(len(pose), device=pose.device))
            errors = errors + (inconsistency(pose, batch.poses, batch.partners) * moved[:, None]).mean(0)
        terms = [self.weights["pose"](errors)]
        if self.coordinates and answer.features is not None:
            terms.append(self._config.coordinates * self._misplaced(answer.features, batch))
        return terms

    def _misplaced(self, features: Tensor, batch: Batch) -> Tensor:
        """How far each cell misplaces the point that it shows: many targets a frame, where a pose is one."""
        assert self.coordinates
        depth_m, measured = _cells(batch.depth_m, features)
        aside = F.pad(batch.aside, (0, 1))[..., None, None]
        seen = ((rays(depth_m, self.network.intrinsics) + aside) * depth_m).flatten(2)
        points = rotation(batch.poses[:, 3:]) @ seen + batch.poses[:, :3, None]
        errors = (self.coordinates(features.float()).flatten(2) - points / self._distance_m).norm(dim=1)
        return (_mean(errors.flatten(), measured.flatten()) + 1e-3).log()


def _cells(depth_m: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    """The mean depth in each cell of a feature map, and whether most of the cell has any."""
    both = torch.stack([depth_m, (depth_m > 0).float()], dim=1)
    total, share = F.avg_pool2d(both, depth_m.shape[1] // like.shape[2]).chunk(2, dim=1)
    return torch.where(share > 0.5, total / share.clamp(min=0.5), 1), share > 0.5


def _mean(errors: Tensor, counted: Tensor) -> Tensor:
    return counted.float() @ errors / counted.sum().clamp(min=1)
