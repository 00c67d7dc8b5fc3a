"""The HTML page that explains a segmentation model."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from fieldsense.metrics.explanation import Attribution, Change, ExplainedFrame, Explanation, Map, Standing
from fieldsense.reports.curves import draw_trimap
from fieldsense.reports.page import render_page, thumbnail
from fieldsense.reports.pictures import Colors, Picture, heat, legend, paint
from fieldsense.reports.segmentation import VERDICTS, error_map
from fieldsense.reports.tables import Table, counted, percent

_CHANGES = {
    "both right": VERDICTS["correct"],
    "improved": (0, 158, 96),
    "worsened": (190, 20, 30),
    "both wrong": (244, 178, 170),
    "no label": VERDICTS["no label"],
}
"""In the order of `Change`."""
_DECADES = 3


class Row(NamedTuple):
    """A heading, captioned pictures as data URIs, and a sentence."""

    title: str
    panels: list[tuple[str, str]]
    note: str = ""


def render_explanation(explanation: Explanation, facts: Mapping[str, str]) -> str:
    """One page that needs no other file."""
    own, other = explanation.own, explanation.against
    standings = [own, other] if other else [own]
    subtitle = f"{explanation.dataset}, {explanation.split} split, {counted(explanation.scored, 'frame')}"
    headline = {"mIoU": percent(own.scores.miou)}
    if other:
        subtitle += f", against {other.model}"
        headline["Other model's mIoU"] = percent(other.scores.miou)
        for change in Change.IMPROVED, Change.WORSENED, Change.BOTH_WRONG:
            headline[f"Pixels {list(_CHANGES)[change]}"] = percent(explanation.shares[change])
    return render_page(
        "explanation.html",
        title=own.model,
        subtitle=subtitle,
        synthetic=explanation.synthetic,
        explanation=explanation,
        headline=headline,
        classes=_class_table(explanation, other) if other else None,
        trimap=draw_trimap([(one.model, one.trimap, one.scores.miou) for one in standings]),
        frames=[
            (frame, _legend(frame, explanation), _rows(frame, explanation), _gate_table(frame, explanation))
            for frame in explanation.frames
        ],
        verdicts=_CHANGES if other else VERDICTS,
        scale=thumbnail(heat(np.linspace(0, 1, 120)[None]), exact=True),
        facts=facts,
    )


def _class_table(explanation: Explanation, other: Standing) -> Table:
    rows = [
        (name, percent(own), percent(theirs), "-" if np.isnan(own) else f"{100 * (own - theirs):+.1f}")
        for name, own, theirs in zip(
            explanation.classes, explanation.own.scores.iou, other.scores.iou, strict=True
        )
    ]
    return Table("IoU (%)", ("Class", "This model", "Other model", "Gain"), rows)


def _gate_table(frame: ExplainedFrame, explanation: Explanation) -> Table | None:
    if not frame.attribution or not (gates := frame.attribution.class_gates):
        return None
    rows = [
        (name, *(percent(weights[index]) for weights in gates.values()))
        for index, name in enumerate(explanation.classes)
    ]
    return Table(f"Class gates in {frame.name} (%)", ("Class", *gates), rows)


def _legend(frame: ExplainedFrame, explanation: Explanation) -> Mapping[str, object]:
    maps = [labels for labels in (frame.labels, frame.predicted, frame.other) if labels is not None]
    return legend(maps, explanation.classes, explanation.colors)


def _rows(frame: ExplainedFrame, explanation: Explanation) -> list[Row]:
    notes = [f"{sensor} was left out: {reason}." for sensor, reason in frame.faults.items()]
    if explanation.classes.index(frame.class_name) not in frame.predicted:
        notes.append(f"The model finds no {frame.class_name} here.")
    rows = [Row("", _answers(frame, explanation.colors), " ".join(notes))]
    if found := frame.attribution:
        # Every map is on the first sensor's grid, and its picture is the easiest to read.
        under = frame.pictures[next(iter(found.receptive_field))]
        rows += [_grad_cam(found, frame.class_name, under), *_gates(found), _fields(found, under)]
    return rows


def _answers(frame: ExplainedFrame, colors: Colors) -> list[tuple[str, str]]:
    maps = {"labels": paint(frame.labels, colors), "prediction": paint(frame.predicted, colors)}
    if frame.other is None or frame.changes is None:
        maps["errors"] = error_map(frame.labels, frame.predicted)
    else:
        maps["other model"] = paint(frame.other, colors)
        maps["improvement and errors"] = paint(frame.changes, list(_CHANGES.values()))
    readings = [(sensor, thumbnail(picture)) for sensor, picture in frame.pictures.items()]
    return readings + [(caption, thumbnail(picture, exact=True)) for caption, picture in maps.items()]


def _grad_cam(found: Attribution, class_name: str, under: Picture) -> Row:
    several = len(found.receptive_field) > 1
    maps = [(f"{sensor}, before fusion" if several else sensor, cam) for sensor, cam in found.before.items()]
    maps += [(f"{sensor}, after its gate", cam) for sensor, cam in found.gated.items()]
    note = ""
    if found.after is not None:
        maps.append(("after fusion", found.after))
    elif several:
        note = "This model fuses class scores, so it has no features after fusion."
    else:
        note = "One sensor is in use, so nothing is fused."
    if not found.before:
        note = "This model stacks its sensors at the input, so none has features of its own."
    panels = [(caption, thumbnail(heat(_stretched(cam), under))) for caption, cam in maps]
    return Row(f"Grad-CAM++ for {class_name}", panels, note)


def _gates(found: Attribution) -> list[Row]:
    if not found.gates:
        note = "The gates weigh whole classes, not places: see the table below."
        return [Row("Gates", [], note if found.class_gates else "No gate weighs the sensors here.")]
    rows = []
    for sensor in found.receptive_field:
        panels = []
        for stride, gates in found.gates.items():
            # Gates vary little, so each map is stretched and its caption gives the range.
            gate = gates[sensor]
            caption = f"1/{stride}: {gate.mean():.2f} ({gate.min():.2f} to {gate.max():.2f})"
            panels.append((caption, thumbnail(heat(_stretched(gate)))))
        rows.append(Row(f"Gate of {sensor}", panels))
    return rows


def _stretched(values: Map) -> Map:
    return (values - values.min()) / (np.ptp(values) or np.float32(1))


def _fields(found: Attribution, under: Picture) -> Row:
    peak = max(field.max() for field in found.receptive_field.values()) or 1
    panels = []
    for sensor, field in found.receptive_field.items():
        picture = heat(1 + np.log10(np.maximum(field / peak, 10.0**-_DECADES)) / _DECADES, under)
        radius = max(max(field.shape) // 70, 2)
        cv2.circle(picture, found.point, radius + 1, (0, 0, 0), cv2.FILLED, cv2.LINE_AA)
        cv2.circle(picture, found.point, radius, (0, 230, 255), cv2.FILLED, cv2.LINE_AA)
        half, most = (found.radius(sensor, share) for share in (0.5, 0.9))
        reach = f"half within {half:.0f} px, 90% within {most:.0f} px" if field.any() else "no effect"
        panels.append((f"{sensor}: {reach}", thumbnail(picture)))
    return Row("Receptive field of the dot", panels)
