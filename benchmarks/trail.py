"""Trail following in closed loop: python -m benchmarks.trail drive|picture|speed FOLDER"""

import argparse
import json
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

import fieldsense
from benchmarks.trail_driving import SETTINGS, SPEED, TICK_S, Tick, drive, obstacles_in_the_way
from benchmarks.trail_picture import write_picture
from benchmarks.trail_training import CAMERA, MOUNT, train
from fieldsense.datasets.world import CLASSES
from fieldsense.datasets.world.course import Course
from fieldsense.robot.trail import TrailFollower

LEG_M = 300
_SURELY_X = 0.75
"""A leg gets at least this share of its length along x, so its tightest bend is put within that."""
_LEAST = ("tightest bend m", "least edge margin m", "least gap m")


def start(model: Path, seed: int, length_m: float = LEG_M) -> tuple[Course, Iterator[Tick]]:
    cv2.setNumThreads(1)
    course, segmenter = Course(seed, _SURELY_X * LEG_M), fieldsense.load(model, threads=1)
    return course, drive(course, length_m, lambda v, t: segmenter(rgb=v.rgb, nir=v.nir, stamp=t).labels, seed)


def leg(model: Path, seed: int) -> dict[str, float]:
    began, (course, ticks) = time.process_time(), start(model, seed)
    rows = [
        (
            t.spot.place.real,
            t.moved,
            t.helped,
            t.blind,
            t.edge_m,
            t.gap_m,
            bool(t.frame and t.frame.plan.stop),
        )
        for t in ticks
    ]
    x, moved, helped, blind, edge_m, gap_m, stop = map(np.array, zip(*rows, strict=True))
    along = np.linspace(0, x[-1], 5000)
    return {
        "seed": seed,
        "driven m": float(moved.sum() * SPEED * TICK_S),
        "trail covered m": float(np.hypot(np.diff(along), np.diff(course.trail.centre(along)[0])).sum()),
        "seconds": len(rows) * TICK_S,
        "blind m": float((moved & blind).sum() * SPEED * TICK_S),
        "obstacles in the way": obstacles_in_the_way(course, x[-1]),
        "departures": _spells(edge_m < 0),
        "touches": _spells(gap_m <= 0),
        "helped": int(helped.sum()),
        "stop plans": int(stop.sum()),
        "tightest bend m": float(course.trail.radius(along).min()),
        "least edge margin m": float(edge_m.min()),
        "least gap m": float(gap_m.min()),
        "core seconds": time.process_time() - began,
    }


def run(folder: Path, seeds: range, workers: int) -> dict[str, float]:
    """The totals of these legs. Those already in the folder's legs.jsonl are not driven again."""
    results = folder / "legs.jsonl"
    lines = results.read_text().splitlines() if results.exists() else []
    done = {one["seed"]: one for one in map(json.loads, lines)}
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        for future in as_completed(pool.submit(leg, folder / "model", s) for s in seeds if s not in done):
            done[future.result()["seed"]] = future.result()
            with results.open("a") as file:
                print(json.dumps(future.result()), file=file)
    names = [name for name in done[seeds[0]] if name != "seed"]
    return {name: (min if name in _LEAST else sum)(done[seed][name] for seed in seeds) for name in names}


def speed() -> dict[str, float]:
    """Median milliseconds of one core for a plan from true labels at 640x480."""
    cv2.setNumThreads(1)
    camera, course = CAMERA.resized((640, 480)), Course(0, LEG_M)
    spot = next(drive(course, 1, lambda view, _: view.labels, 0)).spot.matrix()
    view, follower = course.render(spot @ MOUNT, camera), TrailFollower(SETTINGS, list(CLASSES), camera)
    calls = {
        "labels": lambda: follower(view.labels),
        "with depth": lambda: follower(view.labels, view.depth_m),
        "with depth and odometry": lambda: follower(view.labels, view.depth_m, None, spot),
    }
    times = {
        name: timeit.repeat(call, timer=time.process_time, repeat=300, number=1)
        for name, call in calls.items()
    }
    return {name: 1000 * float(np.median(seconds)) for name, seconds in times.items()}


def _spells(flags: np.ndarray) -> int:
    return sum(bool(now and not before) for before, now in pairwise([False, *flags]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["drive", "picture", "speed"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/trail"))
    parser.add_argument("--legs", type=int, default=15)
    parser.add_argument("--first-seed", type=int, default=2000, help="training uses those below 100")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=1800, help="of training, if the folder has no model")
    options = parser.parse_args()
    model, seeds = options.folder / "model", range(options.first_seed, options.first_seed + options.legs)
    if options.verb == "speed":
        print(json.dumps(speed(), indent=1))
        return
    if not model.exists():
        train(options.folder / "data", model, options.steps)
    if options.verb == "picture":
        write_picture(options.folder / "trail.jpg", *start(model, seeds[0], 105))
    else:
        print(json.dumps(run(options.folder, seeds, options.workers), indent=1))


if __name__ == "__main__":
    main()
