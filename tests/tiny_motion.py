"""A tiny motion data set: a camera slides along a wall that has two boxes on it, of which one moves."""

import cv2
import numpy as np
from tiny import save

from fieldsense.formats.flow import write_flo
from fieldsense.formats.trajectories import write_tum

SIZE, FOCAL, WALL_M, SIDE = (96, 64), 100, 4, 22
QUICK_MOTION = {
    "pretrained": False,
    "device": "cpu",
    "batch_size": 4,
    "check_frames": 5,
    "network": {"encoder": "test_resnet", "drop_path": 0},
}


def texture(rng, height, width, tint):
    grain = cv2.resize(rng.uniform(0.3, 1, (height // 3, width // 3)), (width, height))
    return (grain[..., None] * tint).astype(np.uint8)


def scene(seed, count=5):
    """Each frame's rgb, motion, labels, flow to the one before, and pose."""
    rng, (width, height) = np.random.default_rng(seed), SIZE
    wall, pan, push = (
        texture(rng, height, 200, (120, 230, 160)),
        int(rng.integers(1, 4)),
        int(rng.choice([-3, 3])),
    )
    boxes = [(texture(rng, SIDE, SIDE, (250, 90, 60)), top, int(rng.integers(30, 55))) for top in (5, 36)]
    mover = rng.integers(2)
    for time in range(count):
        rgb, pose = wall[:, time * pan :][:, :width].copy(), np.eye(4)
        motion, labels = np.zeros((2, height, width), np.uint8)
        for number, (box, top, left) in enumerate(boxes):
            left += time * (push * (number == mover) - pan)
            place = slice(top, top + SIDE), slice(left, left + SIDE)
            rgb[place], labels[place], motion[place] = box, 1, number == mover
        pose[0, 3] = time * pan * WALL_M / FOCAL
        yield rgb, motion, labels, np.dstack([pan - push * motion.astype(float), 0 * motion]), pose


def make_sequences(root, counts=(("train", 10), ("test", 2))):
    seeds = iter(range(100))
    for folder in (root / split / f"{split}{number}" for split, count in counts for number in range(count)):
        frames = list(scene(next(seeds)))
        for time, (rgb, motion, labels, flow, _) in enumerate(frames):
            depth = np.full(motion.shape, 1000 * WALL_M, np.uint16) + np.arange(SIZE[0], dtype=np.uint16) // 4
            for kind, pixels in {"rgb": rgb, "motion": motion, "labels": labels, "depth": depth}.items():
                save(folder / kind / f"{time:03d}.png", pixels)
            write_flo(folder / "flow" / f"{time:03d}.flo", flow)
        write_tum(folder / "poses.txt", {time: frame[-1] for time, frame in enumerate(frames)})
    (root / "dataset.yaml").write_text(
        "task: motion\nclasses: [wall, box]\nsensors: {depth: {scale: 0.001}}\n"
        f"camera: {{fx: {FOCAL}, fy: {FOCAL}, cx: 47.5, cy: 31.5}}\n"
    )
    return root
