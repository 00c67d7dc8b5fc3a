"""AdamW, with Muon's orthogonalised updates for the convolutions that mix channels."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from fieldsense.training.config import Config
from fieldsense.training.machine import Machine

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_MOMENTUM = 0.9
_LEAST_WIDTH = 16


class Muon(torch.optim.AdamW):
    """Groups marked `orthogonal` take Muon steps, scaled to the size of AdamW's so that one rate serves both.

    PyTorch's own Muon takes neither convolutions nor a mix with AdamW.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype, **options: Any) -> None:
        super().__init__(groups, fused=True, **options)
        self._dtype = dtype
        self._step_supports_amp_scaling = False  # our part needs unscaled, finite gradients

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if group["orthogonal"]:
                    self._orthogonal_step(group)
        super().step()
        return loss

    def _orthogonal_step(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            direction = _matrix(weight.grad.lerp_(state["momentum"], _MOMENTUM))
            weight.grad = None  # so that AdamW passes it by
            by_shape[tuple(sorted(direction.shape))].append((weight, direction))
        for (_, columns), pairs in by_shape.items():
            wide = [d if d.shape[1] == columns else d.T for _, d in pairs]
            updates = _orthogonalised(torch.stack([d.to(self._dtype) for d in wide]))
            for (weight, direction), update in zip(pairs, updates, strict=True):
                update = update if direction.shape[1] == columns else update.T
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                laid_out = weight.movedim(1, -1)
                laid_out.sub_(update.reshape(laid_out.shape), alpha=group["lr"] * 0.2 * columns**0.5)


def _matrix(kernel: Tensor) -> Tensor:
    return kernel.movedim(1, -1).flatten(1)  # no copy when channels are last


def _orthogonalised(x: Tensor) -> Tensor:
    """(B, rows, columns) matrices, no taller than wide, with their singular values brought near 1."""
    a, b, c = _NEWTON_SCHULZ
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def make_optimizer(
    module: nn.Module,
    config: Config,
    machine: Machine,
    factor: float = 1,
    encoder_rate: float | None = None,
    encoder: str = "encoder",
) -> torch.optim.Optimizer:
    """`factor` scales the configured rate. `encoder_rate` replaces the share for modules named `encoder`."""
    rate, muon = config.learning_rate * factor, config.optimizer == "muon"
    slow = encoder, rate * (encoder_rate or config.encoder_rate)
    groups = _groups(module, rate, slow, config.weight_decay, muon)
    if config.optimizer == "sgd":
        for group in groups:  # momentum multiplies SGD's decay, unlike AdamW's
            group["weight_decay"] *= 1 - _MOMENTUM
        return torch.optim.SGD(groups, momentum=_MOMENTUM)
    if not muon:
        return torch.optim.AdamW(groups, eps=1e-10, fused=True)
    return Muon(
        groups, torch.bfloat16 if machine.precision == "bf16-mixed" else torch.float32, betas=(0.9, 0.99)
    )


def _groups(
    module: nn.Module, rate: float, slow: tuple[str, float], weight_decay: float, orthogonal: bool
) -> list[dict[str, Any]]:
    """Trainable parameters by rate, decay and kind of step. `slow` names a module, and gives its rate."""
    # 2-D convolutions with a bias are gates and classifiers, whose scale should be theirs to choose.
    mixing = {
        conv.weight
        for conv in module.modules()
        if (isinstance(conv, nn.Conv1d) or (isinstance(conv, nn.Conv2d) and conv.bias is None))
        and min(conv.weight.shape[:2]) >= _LEAST_WIDTH
    }
    groups = defaultdict(list)
    for name, weight in module.named_parameters():
        if weight.requires_grad:
            peak = slow[1] if slow[0] in name.split(".") else rate
            groups[peak, weight_decay * (weight.ndim > 1), orthogonal and weight in mixing].append(weight)
    return [
        {"params": weights, "lr": peak, "peak_lr": peak, "weight_decay": decay, "orthogonal": muon}
        for (peak, decay, muon), weights in groups.items()
    ]
