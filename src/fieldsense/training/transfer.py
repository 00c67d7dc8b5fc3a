"""A stored model as a PyTorch network again, for its own classes or for others."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from fieldsense.errors import InputError
from fieldsense.networks.registry import LOCALIZATION, MOTION, TERRAIN, build, build_from
from fieldsense.runtime.folder import WEIGHTS, read_manifest
from fieldsense.runtime.manifest import Manifest, SegmentationManifest
from fieldsense.training.pruning.layers import fit_shapes


def load_network(folder: Path | str, classes: Sequence[str] | None = None, **options: Any) -> Any:
    """The network in eval mode. Given `classes`, those it knows carry over by name and the rest start afresh.

    `options` override those that it was built with.
    """
    manifest, path = read_manifest(Path(folder)), Path(folder, WEIGHTS)
    old, new = manifest.classes, classes or manifest.classes
    network, wider = (_build(manifest, len(new) + more, options) for more in (0, 1))
    growth = _growth(network, wider)
    common = [name for name in new if name in old]
    old_rows, new_rows = (torch.tensor([names.index(name) for name in common]).long() for names in (old, new))
    try:
        stored = load_file(path)
        if manifest.pruning:
            shapes = {key: list(x.shape) for key, x in stored.items()}
            for key, axes in growth.items():
                for axis, each in axes.items():
                    shapes[key][axis] += each * (len(new) - len(old))
            fit_shapes(network, shapes)
        if odd := stored.keys() ^ network.state_dict().keys():
            raise LookupError(min(odd))
        for key, tensor in network.state_dict().items():
            if key in growth:
                source = _places(stored[key], growth[key], len(old), old_rows)
                tensor[_places(tensor, growth[key], len(new), new_rows)] = stored[key][source]
            elif tensor.shape == stored[key].shape:  # `copy_` would broadcast
                tensor.copy_(stored[key])
            else:
                raise LookupError(key)
    except (OSError, SafetensorError, LookupError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or does not fit the configured `network`. Copy it again, or remove that key."
        ) from error
    return network.eval()


def class_axes(manifest: Manifest) -> dict[str, list[int]]:
    """The tensors of a model that have axes that count its classes, and those axes."""
    pair = (_build(manifest, len(manifest.classes) + more, {}) for more in (0, 1))
    return {key: list(axes) for key, axes in _growth(*pair).items()}


def _build(manifest: Manifest, classes: int, options: dict[str, Any]) -> nn.Module:
    name, options = manifest.architecture.name, manifest.architecture.options | options
    if isinstance(manifest, SegmentationManifest):
        return build(
            name, [sensor.name for sensor in manifest.streams], classes, **options | {"pretrained": False}
        )
    if kinds := {"motion": MOTION, "localization": LOCALIZATION}.get(manifest.task):
        return build_from(kinds, name, classes * bool(manifest.classes), **options)
    return build_from(TERRAIN, name, 1 + classes, **options)  # the first output is for no terrain


def _growth(network: nn.Module, wider: nn.Module) -> dict[str, dict[int, int]]:
    """By tensor and axis, how many entries one more class adds, where it adds any."""
    growth = {
        key: {axis: b - a for axis, (a, b) in enumerate(zip(x.shape, grown.shape, strict=True)) if a != b}
        for (key, x), grown in zip(network.state_dict().items(), wider.state_dict().values(), strict=True)
    }
    return {key: axes for key, axes in growth.items() if axes}


def _places(x: Tensor, growth: dict[int, int], classes: int, rows: Tensor) -> tuple[Tensor, ...]:
    """Indices of what belongs to the classes at `rows`. An axis that grows ends in whole runs of classes."""
    indices = []
    for axis, length in enumerate(x.shape[: max(growth) + 1]):
        runs = torch.arange(length - growth.get(axis, 0) * classes, length, classes)
        shared = torch.arange(length - len(runs) * classes)
        indices.append(torch.cat([shared, (runs[:, None] + rows).flatten()]))
    return torch.meshgrid(indices, indexing="ij")
