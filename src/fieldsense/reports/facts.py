"""A model in a few lines."""

from fieldsense.reports.progress import duration
from fieldsense.runtime.manifest import (
    LocalizationManifest,
    Manifest,
    MotionManifest,
    SegmentationManifest,
    TerrainManifest,
)
from fieldsense.sensors.sizes import size_text


def model_facts(manifest: Manifest) -> dict[str, str]:
    size = f", {manifest.parameters / 1e6:.1f} M parameters" * bool(manifest.parameters)
    facts = {"Architecture": manifest.architecture.name + size}
    if isinstance(manifest, SegmentationManifest):
        facts["Sensors"] = ", ".join(sensor.name for sensor in manifest.sensors)
        facts |= {"Network's inputs": ", ".join(manifest.inputs)} if manifest.derived else {}
        facts["Working size"] = size_text(manifest.size)
    elif isinstance(manifest, TerrainManifest):
        facts["Sound"] = f"{manifest.window} x {manifest.clip_s:g} s, every {manifest.hop_s:g} s"
        facts["Silence"] = (
            f"possible under {manifest.floor_db:.0f} dBFS, certain under {manifest.mute_db:.0f}"
        )
    elif isinstance(manifest, MotionManifest):
        facts["Working size"] = size_text(manifest.size)
        facts["Flow"] = manifest.flow + ", with the camera's part left in" * (not manifest.suppress)
    elif isinstance(manifest, LocalizationManifest):
        facts["Working size"] = size_text(manifest.size)
        if mapped := manifest.map:
            facts["Map"] = (
                f"{mapped.views:,} views and {mapped.points:,} points, in {duration(mapped.seconds)}"
            )
            facts["Poses"] = reprojection_text(mapped.neighbours_px, mapped.revisits_px)
    if made := manifest.training:
        if made.steps or not isinstance(manifest, LocalizationManifest):
            facts["Training"] = (
                f"{made.steps} steps in {duration(made.seconds)} on {made.device}, seed {made.seed}"
            )
        facts["Command"] = made.command
    for name, trial in manifest.variants.items():
        verdict = "kept" if trial.kept else "rejected"
        facts[name] = f"{trial.ms:.1f} ms, {-100 * trial.loss + 0:+.2f} points against fp32: {verdict}"
    return facts


def reprojection_text(neighbours_px: float | None, revisits_px: float | None) -> str:
    errors = {"between neighbouring frames": neighbours_px, "where a place is seen again": revisits_px}
    known = [f"{px:.1f} px {where}" for where, px in errors.items() if px is not None]
    return f"Reprojection error: {', '.join(known) or 'unknown'}"
