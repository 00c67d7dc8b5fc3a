"""The HTML page that explains a pose regressor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fieldsense.metrics.pose_explanation import Activations, Insight, PoseExplanation
from fieldsense.metrics.trajectories import Floats
from fieldsense.reports.curves import figure_uri
from fieldsense.reports.localization_plots import ground_plane
from fieldsense.reports.page import render_page, thumbnail
from fieldsense.reports.pictures import heat, paint
from fieldsense.reports.tables import counted


def render_pose_explanation(explanation: PoseExplanation, facts: Mapping[str, str]) -> str:
    """One page that needs no other file."""
    insights = [one for one in (explanation.own, explanation.against) if one]
    subtitle = f"{explanation.dataset}, {explanation.split} split, {counted(len(explanation.truth), 'frame')}"
    names = "Features against places", "The other model's"
    return render_page(
        "pose_explanation.html",
        title=explanation.own.model,
        subtitle=subtitle + "".join(f", against {other.model}" for other in insights[1:]),
        synthetic=explanation.synthetic,
        headline={
            name: "-" if np.isnan(one.likeness) else f"{one.likeness:.2f}"
            for name, one in zip(names, insights, strict=False)
        },
        embedding=_draw_embeddings(explanation, insights),
        frames=[
            (frame.name, [(one.model, _panels(one.frames[index], one)) for one in insights])
            for index, frame in enumerate(explanation.own.frames)
        ],
        scale=thumbnail(heat(np.linspace(0, 1, 120)[None]), exact=True),
        facts=facts,
    )


def _panels(frame: Activations, insight: Insight) -> list[tuple[str, str]]:
    panels = [("rgb", thumbnail(frame.picture))]
    if frame.labels is not None:
        panels.append(("classes", thumbnail(paint(frame.labels, insight.colors), exact=True)))
    return panels + [(caption, thumbnail(heat(cam, frame.picture))) for caption, cam in frame.maps.items()]


def _draw_embeddings(explanation: PoseExplanation, insights: list[Insight]) -> str:
    plane = ground_plane(explanation.truth, np.empty((0, 3)))
    positions = explanation.truth[:, :3, 3] @ np.column_stack([plane, np.cross(*plane.T)])
    positions -= positions.mean(axis=0)
    clouds = [
        ("True positions", positions),
        *((one.model, _turned(one.embedding, positions)) for one in insights),
    ]
    figure = Figure(figsize=(11, 4.4), dpi=150, layout="constrained")
    panels: Any = figure.subplots(1, len(clouds), subplot_kw={"projection": "3d"})
    for axes, (title, points) in zip(panels, clouds, strict=True):
        dots = axes.scatter(*points.T, c=np.arange(len(points)), cmap="viridis", s=12, depthshade=False)
        reach = np.abs(points).max() or 1
        axes.set(**{f"{axis}lim": (-reach, reach) for axis in "xyz"})
        axes.set(xticklabels=[], yticklabels=[], zticklabels=[])
        axes.set_title(title, fontsize=10, parse_math=False)
    figure.colorbar(dots, ax=panels, shrink=0.6, label="frame")
    return figure_uri(figure)


def _turned(points: Floats, like: Floats) -> Floats:
    """An embedding has no axes of its own, so it is shown from the side that looks most like the path."""
    centred = points - points.mean(axis=0)
    left, _, right = np.linalg.svd(centred.T @ like)
    return centred @ left @ right
