"""Time the derived sensors and check them against known answers: python -m benchmarks.sensors [SAMPLES]

SAMPLES is a folder that holds middlebury-stereo and rgb-nir. Without it, only generated frames are used.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from fieldsense.datasets.world import View, World
from fieldsense.engines.graph import timings_ms
from fieldsense.formats.images import read_image
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose, mounted_pose
from fieldsense.sensors.degrade import degrade
from fieldsense.sensors.ground import find_ground
from fieldsense.sensors.hha import hha
from fieldsense.sensors.holes import fill_holes
from fieldsense.sensors.jet import jet
from fieldsense.sensors.register import register
from fieldsense.sensors.spec import Sensor
from fieldsense.sensors.stereo import disparity, stereo_depth
from fieldsense.sensors.warp import warp

CAMERA = Camera(fx=525, fy=525, cx=319.5, cy=239.5, size=(640, 480), baseline=0.12)


def tilted_views(count: int, camera: Camera) -> Iterator[tuple[Pose, View]]:
    """From 0.4 to 2 m high, pitched from 15 degrees up to 35 down, and rolled by up to 20."""
    world, rng = World(), np.random.default_rng(0)
    for pose in world.trail.drive(count, step_m=6):
        angles = np.radians(rng.uniform((-90, -15, -20), (90, 35, 20)))
        pose = mounted_pose((*pose[:2, 3], rng.uniform(0.4, 2)), *angles)
        yield pose, world.render(pose, camera)


def hha_errors(count: int = 12, camera: Camera = CAMERA) -> dict[str, float]:
    """Against the generated world's exact geometry. Each figure is that of the worst frame."""
    frames = []
    for pose, view in tilted_views(count, camera):
        depth, known = view.depth_m[..., None], view.depth_m > 0
        ground, encoded = find_ground(depth, camera), hha(depth, camera)
        rows, columns = np.indices(known.shape)
        rays = np.dstack([columns, rows, np.ones(known.shape)]) @ np.linalg.inv(camera.matrix).T
        above = (rays * depth) @ pose[2, :3] + pose[2, 3]
        height_error = np.abs(encoded[..., 1] - (32 + 223 * above / (np.abs(above) + 2)))
        floor = known & (np.abs(above) < 1e-3)
        frames.append(
            {
                "gravity_deg": np.degrees(np.arccos(min(ground.up @ pose[2, :3], 1))),
                "camera_height_m": abs(ground.height_m - pose[2, 3]),
                "median_height_levels": np.median(height_error[known]),
                "median_floor_angle_deg": np.median(encoded[floor, 2]) - 38,
            }
        )
    return {name: float(max(frame[name] for frame in frames)) for name in frames[0]}


def stereo_errors(folder: Path) -> dict[str, float]:
    """Shares of the pixels that have a true disparity, occluded ones included."""
    truth = read_image(folder / "disp0GT.pfm").squeeze()
    found = disparity(read_image(folder / "im0.png"), read_image(folder / "im1.png"))
    filled = 1 / fill_holes(np.divide(1, found, out=np.zeros_like(found), where=found > 0)[..., None])[..., 0]
    known = np.isfinite(truth) & (truth > 0)
    return {
        "density": float((found > 0)[known].mean()),
        "bad_2_of_matched": float((np.abs(found - truth) > 2)[known & (found > 0)].mean()),
        "bad_2_after_filling": float((np.abs(filled - truth) > 2)[known].mean()),
    }


def registration_errors(folder: Path) -> dict[str, float]:
    """Median NIR pixels from the known transform over the overlap: of each pair, and of all."""
    errors = {}
    for path in sorted((folder / "rgb-to-nir").glob("*.txt")):
        rgb, nir = (read_image(folder / band / f"{path.stem}.jpg") for band in ("rgb", "nir"))
        found, matrix = register([(rgb, nir)], path.stem), np.loadtxt(path)
        truth = np.indices(found.reference_size).T @ matrix[:, :2].T + matrix[:, 2]
        errors[path.stem] = found.crop(np.linalg.norm(found.lookup() - truth, axis=2)).ravel()
    errors["all"] = np.concatenate([*errors.values()])
    return {name: float(np.median(distances)) for name, distances in errors.items()}


def timings(seconds: float = 1) -> dict[str, float]:
    """Median ms at 640x480, with holes in 30% of the depth."""
    world = World()
    pose = world.trail.drive(1)[0]
    beside = pose.copy()
    beside[:3, 3] += CAMERA.baseline * pose[:3, 0]
    left, right = world.render(pose, CAMERA), world.render(beside, CAMERA)
    sensor = Sensor(name="depth", kind="depth", channels=1)
    depth = degrade(left.depth_m[..., None], sensor, "holes", 2, np.random.default_rng(0))
    pose[:3, :3] = pose[:3, :3] @ cv2.Rodrigues(np.array([0.02, 0.03, 0.04]))[0]
    turned = world.render(pose, CAMERA)
    rig = register([(left.rgb, turned.rgb)])
    calls: dict[str, Callable[[], object]] = {
        "fill_holes": partial(fill_holes, depth),
        "jet": partial(jet, depth, (0, 50)),
        "hha": partial(hha, depth, CAMERA),
        "stereo": partial(stereo_depth, left.rgb, right.rgb, CAMERA),
        "stored_registration_grey": partial(warp, turned.nir[..., None], Sensor(name="nir", channels=1), rig),
        "stored_registration_colour": partial(warp, turned.rgb, Sensor(name="rgb"), rig),
    }
    return {name: float(np.median(timings_ms(call, seconds))) for name, call in calls.items()}


def show(name: str, figures: dict[str, float]) -> None:
    print(name, json.dumps({key: round(value, 3) for key, value in figures.items()}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, nargs="?")
    samples = parser.parse_args().samples
    show("ms", timings())
    show("hha", hha_errors())
    if samples:
        show("stereo", stereo_errors(samples / "middlebury-stereo"))
        show("registration_px", registration_errors(samples / "rgb-nir"))
