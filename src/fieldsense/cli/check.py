"""An audit as tables. Users' names go in as Text, so that brackets in them are never read as markup."""

from collections.abc import Sequence
from dataclasses import astuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fieldsense.datasets.audit import Audit, SplitAudit
from fieldsense.datasets.localization.audit import LocalizationAudit
from fieldsense.datasets.motion.audit import MotionAudit
from fieldsense.datasets.samples import counted, some
from fieldsense.datasets.terrain.audit import TerrainAudit
from fieldsense.reports.facts import reprojection_text
from fieldsense.sensors.derived import Derived
from fieldsense.sensors.sizes import size_text
from fieldsense.sensors.spec import Sensor

AnyAudit = Audit | TerrainAudit | MotionAudit | LocalizationAudit
_SHOWN = 20


def print_audit(audit: AnyAudit, console: Console) -> None:
    console.print(Text(audit.name + (" (synthetic)" if audit.synthetic else ""), "bold"))
    for table in _tables(audit):
        console.print()
        console.print(table)
    console.print()
    for kind, color, sentences in (("warning", "yellow", audit.warnings), ("error", "red", audit.errors)):
        for sentence in sentences[:_SHOWN]:
            console.print(Text.assemble((f"{kind}: ", color), sentence), soft_wrap=True)
        if len(sentences) > _SHOWN:
            console.print(Text(f"... and {len(sentences) - _SHOWN} more", color))
    if audit.sheet:
        console.print(Text(f"Contact sheet: {audit.sheet}"), soft_wrap=True)
    verdict = f"{counted(len(audit.errors), 'error')}, {counted(len(audit.warnings), 'warning')}."
    console.print(Text(verdict, "bold red" if audit.errors else "bold green"))


def _tables(audit: AnyAudit) -> list[Table]:
    if isinstance(audit, LocalizationAudit):
        return [_places(audit)]
    if isinstance(audit, Audit):
        return [_sensors(audit), _splits(audit), _classes(audit)]
    return [_sounds(audit) if isinstance(audit, TerrainAudit) else _sequences(audit)]


def _sequences(audit: MotionAudit) -> Table:
    table = _table(["split", "sequences", "gaps", "labelled", "paired", "with depth", "with poses", "moving"])
    for name, split in audit.splits.items():
        *counts, moving = astuple(split)
        table.add_row(name, *map(str, counts), f"{moving:.2%}")
    return table


def _places(audit: LocalizationAudit) -> Table:
    table = _table(
        ["split", "sequences", "gaps", "frames", "with poses", "with depth", "with labels", "path"]
    )
    for name, split in audit.splits.items():
        *counts, path_m = astuple(split)
        table.add_row(name, *map(str, counts), f"{path_m:.1f} m")
    table.caption = reprojection_text(audit.neighbours_px, audit.revisits_px)
    return table


def _sensors(audit: Audit) -> Table:
    table = _table(["sensor", "pixels", "values"], numbers=False)
    for sensor in audit.sensors:
        table.add_row(Text(sensor.name), f"{sensor.channels} x {sensor.dtype}", Text(_values(sensor)))
    return table


def _values(sensor: Sensor) -> str:
    low, high = sensor.span
    if isinstance(sensor, Derived):
        return f"{sensor.method} of {' and '.join(sensor.sources.values())}"
    if sensor.kind == "depth":
        return f"{low:.2f} to {high:.2f} m, at {sensor.scale or 1:g} m a unit"
    return f"{low:.5g} to {high:.5g}"


def _splits(audit: Audit) -> Table:
    table = _table(["split", "frames", "unlabelled", "unpaired", "corrupt", "size"])
    for name, split in audit.splits.items():
        counts = split.frames, len(split.unlabelled), len(split.unpaired), len(split.corrupt)
        table.add_row(name, *map(str, counts), some(map(size_text, split.sizes), 1))
    return table


def _classes(audit: Audit) -> Table:
    table = _table(["class", *(title for name in audit.splits for title in (f"{name} pixels", "frames"))])
    splits = audit.splits.values()
    for i, (name, color) in enumerate(zip(audit.classes, audit.colors, strict=True)):
        cells = (c for s in splits for c in (_share(s.class_pixels[i], s), str(s.class_frames[i])))
        table.add_row(_swatch(name, color), *cells)
    table.add_row("  (ignored)", *(c for s in splits for c in (_share(s.ignored_pixels, s), "")), style="dim")
    return table


def _sounds(audit: TerrainAudit) -> Table:
    table = _table(["class", *(title for name in audit.splits for title in (f"{name} files", "s", "dBFS"))])
    table.caption = f"Sampled at {some(map(str, audit.rates))} Hz"
    for name, color in zip(audit.classes, audit.colors, strict=True):
        counts = [split[name] for split in audit.splits.values()]
        cells = [
            (str(c.recordings), f"{c.seconds:.0f}", "-" if c.level_db is None else f"{c.level_db:.0f}")
            for c in counts
        ]
        table.add_row(_swatch(name, color), *(cell for three in cells for cell in three))
    return table


def _swatch(name: str, color: Sequence[int]) -> Text:
    return Text.assemble((" ", f"on #{bytes(color).hex()}"), " ", name)


def _share(pixels: int, split: SplitAudit) -> str:
    if not pixels:
        return "-"
    share = pixels / (sum(split.class_pixels) + split.ignored_pixels)
    return f"{share:.2%}" if share >= 1e-4 else "<0.01%"


def _table(titles: Sequence[str], numbers: bool = True) -> Table:
    table = Table(box=None, pad_edge=False)
    for i, title in enumerate(titles):
        table.add_column(title, justify="right" if numbers and i else "left", overflow="fold")
    return table
