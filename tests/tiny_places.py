"""Tiny data sets of posed frames, in our layout and the public ones. Only SciPy turns their poses."""

import struct

import numpy as np
from scipy.spatial.transform import Rotation
from tiny import save

SIZE = 32, 24
CAMERA = "camera: {fx: 30, fy: 30, cx: 15.5, cy: 11.5}\n"


def pose(count):
    """That of the frame with this number, camera to world. All differ, and none is special."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec([0.3, -0.5 + 0.01 * count, 0.9]).as_matrix()
    matrix[:3, 3] = 1 + 0.1 * count, -2, 0.5
    return matrix


def quaternion(matrix, order="xyzw"):
    return Rotation.from_matrix(matrix[:3, :3]).as_quat()[["xyzw".index(axis) for axis in order]]


def row(*cells):
    return " ".join(str(one) for cell in cells for one in np.ravel(cell).tolist()) + "\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)


def photo(path, level=0):
    save(path, np.full((*SIZE[::-1], 3), level, np.uint8))


def depth(path, value):
    save(path, np.full(SIZE[::-1], value, np.uint16))


def ours(root, names=range(4), yaml=CAMERA):
    """One sequence, train/a. The frames' poses are those of their positions."""
    for name in names:
        photo(root / "train/a/rgb" / f"{name}.png")
    rows = (row(name, pose(i)[:3, 3], quaternion(pose(i))) for i, name in enumerate(names))
    write(root / "train/a/poses.txt", "".join(rows))
    write(root / "dataset.yaml", f"task: localization\n{yaml}")
    return root


def seven_scenes(root):
    for split, number, counts in ("Train", 1, (0, 1, 2, 3, 40, 41)), ("Test", 2, (7, 8)):
        write(root / f"{split}Split.txt", f"sequence{number}\r\n")
        for count in counts:
            stem = root / f"seq-0{number}" / f"frame-{count:06d}"
            photo(stem.with_suffix(".color.png"))
            depth(stem.with_suffix(".depth.png"), 1500)
            write(stem.with_suffix(".pose.txt"), "".join(map(row, pose(count) * [0.9998, 1, 1.0001, 1])))
    return root


def cambridge(root):
    """The focal length is 1600 and the frame's number."""
    cameras = []
    for split, frames in {"train": [(10, 3), (2, 2), (10, 1), (2, 1), (10, 2)], "test": [(3, 5)]}.items():
        rows = ["Visual Landmark Dataset V1\nImageFile, Camera Position [X Y Z W P Q R]\n\n"]
        for sequence, count in frames:
            name, turn = f"seq{sequence}/frame{count:05d}", quaternion(pose(count).T, "wxyz")
            save(root / f"{name}.png", np.zeros((18, 32, 3), np.uint8))
            position = [3e8, 0, 0] if (sequence, count) == (10, 2) else pose(count)[:3, 3]
            rows.append(row(f"{name}.png", position, turn))
            cameras.append(row(f"{name}.jpg\t{1600 + count}", turn, position, 0.04, 0))
        write(root / f"dataset_{split}.txt", "".join(rows))
    write(root / "reconstruction.nvm", f"NVM_V3 \n\n{len(cameras)}\n{''.join(cameras)}\n0\n")
    return root


def deeploc(root):
    """From its tenth frame on, the camera is on another loop, 20 m away."""
    for split in "train", "test":
        rows = ["DeepLoc poses\nImageName X Y Z W P Q R\n"]
        for count in range(7, 13):
            photo(root / split / "LeftImages" / f"Image_{count}.png")
            save(root / split / "labels" / f"Image_{count}.png", np.ones(SIZE[::-1], np.uint8))
            position = pose(count)[:3, 3] + 20 * (count >= 10)
            rows.append(row(f"Image_{count}", position, quaternion(pose(count), "wxyz")))
        write(root / split / "poses.txt", "".join(rows))
    return root


def tum_rgbd(root):
    """Twenty frames at 10 Hz. Depth comes 12 ms after each but the first, and poses at 100 Hz, between."""
    lists = {"rgb": "# color images\n", "depth": "# depth maps\n"}
    for count in range(20):
        color, late = (f"{1305031100 + count / 10 + delay:.6f}" for delay in (0, 0.012))
        photo(root / "rgb" / f"{color}.png")
        lists["rgb"] += f"{color} rgb/{color}.png\n"
        if count:
            depth(root / "depth" / f"{late}.png", 5000 + 500 * count)
            lists["depth"] += f"{late} depth/{late}.png\n"
    times = np.arange(-0.005, 2, 0.01)
    rows = (row(f"{1305031100 + t:.4f}", pose(10 * t)[:3, 3], quaternion(pose(10 * t))) for t in times)
    for name, text in (lists | {"groundtruth": "# timestamp tx ty tz qx qy qz qw\n" + "".join(rows)}).items():
        write(root / f"{name}.txt", text)
    return root


def colmap(root, binary=False, model=(2, "SIMPLE_RADIAL", (30, 16, 12, -0.1))):
    """Ten registered images, and one that is not. Every other one has a point."""
    kind, title, values = model
    cameras = struct.pack(f"<QiiQQ{len(values)}d", 1, 7, kind, *SIZE, *values)
    images, text = struct.pack("<Q", 10), "# Image list with two lines of data per image:\n"
    for count in reversed(range(10)):
        back, name, points = np.linalg.inv(pose(count)), f"my photo {count}.png", count % 2
        photo(root / "images" / name)
        numbers = count + 1, *quaternion(back, "wxyz").tolist(), *back[:3, 3].tolist(), 7
        images += struct.pack("<i7di", *numbers) + name.encode() + struct.pack("<xQ", points)
        images += struct.pack("<ddq", 1.5, 2.5, -1) * points
        text += row(*numbers, name) + "1.5 2.5 -1" * points + "\n"
    photo(root / "images" / "my photo 10.png")
    write(root / f"sparse/0/images.{'bin' if binary else 'txt'}", images if binary else text)
    write(
        root / f"sparse/0/cameras.{'bin' if binary else 'txt'}",
        cameras if binary else "# Camera list\n" + row(7, title, SIZE, values),
    )
    return root
