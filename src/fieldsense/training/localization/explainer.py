"""A pose regressor's activation maps (7.4.7) and the embedding of its features (7.4.6)."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from sklearn.manifold import smacof
from torch import Tensor

from fieldsense.datasets.localization.layout import LocalizationData
from fieldsense.metrics.pose_explanation import Activations, Insight, distances, likeness
from fieldsense.metrics.trajectories import Floats
from fieldsense.networks.localization.fusion import Past
from fieldsense.networks.localization.poses import normalised
from fieldsense.networks.localization.vlocnet import Answer
from fieldsense.reports.progress import tracked
from fieldsense.runtime.localization.regression import network_input
from fieldsense.streams.sequences import Shot
from fieldsense.training.attribution import grad_cam
from fieldsense.training.localization.start import stored_model
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.transfer import load_network


class Explainer:
    """Of the pose, or of the motion if the model gives no pose. `before` has each frame's previous."""

    def __init__(self, folder: Path, data: LocalizationData, before: Mapping[Shot, Shot]) -> None:
        self._folder, self._data, self._before = folder, data, before
        self._manifest = stored_model(folder)[0]
        self._network = load_network(folder).requires_grad_(False)
        self._head = self._network.head or self._network.odometry.head

    def insight(self, embedded: Sequence[Shot], shown: Sequence[Shot]) -> Insight:
        with torch.no_grad():
            features = np.array(
                [self._run(shot)[2] for shot in tracked(embedded, len(embedded), "Embedding")]
            )
        positions = np.array([shot.world_from_camera for shot in embedded])[:, :3, 3]
        return Insight(
            model=str(self._folder),
            colors=self._manifest.colors,
            embedding=embedding(features),
            likeness=likeness(features, positions),
            frames=[self._activations(shot) for shot in shown],
        )

    @torch.enable_grad()
    def _activations(self, shot: Shot) -> Activations:
        (answer, last, _), picture = self._run(shot), self._picture(shot)
        # A regression has no class to score, so the score is how far the answer is from the usual one.
        offsets = self._head.standard(normalised(answer.motion if answer.pose is None else answer.pose))[0]  # type: ignore[arg-type]
        maps = {}
        for block, features in {"Res5": last, "Res4": answer.features}.items():
            for part, score in {"position": offsets[:3].norm(), "orientation": offsets[3:].norm()}.items():
                if features is not None:
                    (gradient,) = torch.autograd.grad(score, features, retain_graph=True)
                    # From the least value up, since ELU leaves features below 0.
                    lifted = features.detach()[0] - features.detach().min()
                    cam = cv2.resize(grad_cam(lifted, gradient[0]).numpy(), picture.shape[1::-1])
                    maps[f"{part}, {block}"] = np.float32((cam - cam.min()) / (np.ptp(cam) or 1))
        labels = answer.semantic[0].logits[0].argmax(0).byte().numpy() if answer.semantic else None
        return Activations(shot.title, picture, maps, labels)  # type: ignore[arg-type]

    def _run(self, shot: Shot) -> tuple[Answer, Tensor, Floats]:
        """The answer, the last convolution's features, and the penultimate layer's."""
        past, taken = None, list[Any]()
        if previous := self._before.get(shot):
            with torch.no_grad():
                past = Past(self._network(self._input(previous)).memory)
        with ExitStack() as hooks:
            for module in self._head, self._head.dropout:
                hooks.enter_context(module.register_forward_pre_hook(lambda _, given: taken.extend(given)))
            answer = self._network(self._input(shot).requires_grad_(), past)
        return answer, taken[0], taken[1].detach().flatten().double().numpy()

    def _input(self, shot: Shot) -> Tensor:
        return normalise(torch.tensor(self._picture(shot)[None]))

    def _picture(self, shot: Shot) -> Any:
        frame = self._data.read(shot, only_rgb=True)
        return network_input(self._manifest, frame.rgb, frame.camera)


def embedding(features: Floats) -> Floats:
    """(N, 3) points whose distances are nearest to those of the (N, D) features: metric MDS."""
    apart = distances(features)
    if not apart.any():
        return np.zeros((len(features), 3))
    axes, lengths, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    principal = np.pad(axes * lengths, ((0, 0), (0, 3)))[:, :3]  # a start that is the same each time
    return smacof(apart, n_components=3, init=principal, n_init=1, eps=1e-6)[0]
