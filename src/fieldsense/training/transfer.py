"""Starting from a trained model, whose classes may differ."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from fieldsense.errors import InputError


def transfer(
    path: Path, build: Callable[[int], nn.Module], old: Sequence[str], new: Sequence[str]
) -> nn.Module:
    """`build(len(new))` with the stored weights. Classes carry over by name, and the others start afresh."""
    network, wider = build(len(new)), build(len(new) + 1).state_dict()
    common = [name for name in new if name in old]
    old_rows, new_rows = (torch.tensor([names.index(n) for n in common]).long() for names in (old, new))
    try:
        stored = load_file(path)
        for key, tensor in network.state_dict().items():
            # The axes that count classes are those that grow with them.
            axes = [axis for axis, length in enumerate(tensor.shape) if wider[key].shape[axis] != length]
            if not axes:
                tensor.copy_(stored[key])
            elif common:
                source, target = (
                    torch.meshgrid(*[rows] * len(axes), indexing="ij") for rows in (old_rows, new_rows)
                )
                tensor[target] = stored[key][source]  # class axes always lead
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or does not fit the configured `network`. Copy it again, or remove that key."
        ) from error
    return network
