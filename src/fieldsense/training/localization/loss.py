"""The losses of section 7.2.1, on (N, 7) poses whose quaternions are normalised."""

import torch
from torch import Tensor, nn

from fieldsense.networks.localization.poses import conjugate, product


def distances(predicted: Tensor, true: Tensor) -> Tensor:
    """Eqs. 7.1 and 7.2, as (N, 2). q and -q are one rotation, so the nearer counts."""
    q, wanted = predicted[:, 3:], true[:, 3:]
    turn = torch.minimum((q - wanted).norm(dim=1), (q + wanted).norm(dim=1))
    return torch.stack([(predicted - true)[:, :3].norm(dim=1), turn], dim=1)


def inconsistency(predicted: Tensor, true: Tensor, partners: Tensor) -> Tensor:
    """Eqs. 7.7 and 7.8, as (N, 2): how far the step between two predictions is from the true one."""

    def steps(poses: Tensor) -> Tensor:
        previous = poses[partners]
        return torch.cat(
            [(poses - previous)[:, :3], product(conjugate(previous[:, 3:]), poses[:, 3:])], dim=1
        )

    return distances(steps(predicted), steps(true))


class Weights(nn.Module):
    """Adds up errors, each as error * exp(-s) + s with a learnt s. Given `fixed` weights, it uses those.

    Errors are never negative, so each term has a least value, at s = log(error).
    """

    def __init__(self, usual: Tensor, fixed: Tensor | None = None) -> None:
        super().__init__()
        self.s = nn.Parameter(usual.log()) if fixed is None else None
        self.register_buffer("fixed", fixed)

    def forward(self, errors: Tensor) -> Tensor:
        return (errors * self.fixed if self.s is None else errors * (-self.s).exp() + self.s).sum()  # type: ignore[operator]
