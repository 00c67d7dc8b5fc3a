"""Tiny copies of the public data sets, with their real names and encodings.

Every frame shows three bands, from top to bottom, at DEPTHS_M. Each writer says which classes they are.
"""

import json
from pathlib import Path

import cv2
import h5py
import numpy as np
from scipy.io import savemat
from tiny import save

DEPTHS_M = (7.5, 4.0, 1.25)
HEAT = (10, 0, 240)
SCANNET_LISTS = {"train": ["scene0000_00", "scene0001_00"], "val": ["scene0011_00"]}


def bands(values, size, dtype=np.uint8):
    width, height = size
    return np.array(values, dtype)[np.arange(height)[:, None].repeat(width, axis=1) * 3 // height]


def photo(size, seed):
    rng = np.random.default_rng(seed)
    colours = bands(
        np.array([(90, 150, 220), (70, 130, 50), (210, 60, 40)]) + rng.integers(-30, 30, (3, 3)), size
    )
    return (colours + rng.normal(0, 4, colours.shape)).clip(0, 255).astype(np.uint8)


def write(path: Path, text: str):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def cityscapes(root):
    """Sky, truck and terrain. Each city has its own calibration."""
    size = 96, 48
    cities = [("train", "aachen", 2262.52, 0.209313), ("train", "ulm", 2268.36, 0.222126)]
    cities += [("val", "lindau", 2262.52, 0.209313), ("test", "berlin", 2262.52, 0.209313)]
    for seed, (split, city, fx, baseline) in enumerate(cities):
        for i in range(2):
            place = f"{split}/{city}/{city}_{i:06d}_000019"
            save(root / f"leftImg8bit/{place}_leftImg8bit.png", photo(size, (seed, i)))
            ids = bands((1, 3, 1) if split == "test" else (23, 27, 22), size)
            save(root / f"gtFine/{place}_gtFine_labelIds.png", ids)
            save(root / f"gtFine/{place}_gtFine_color.png", photo(size, 0))
            stored = bands([round(fx * baseline / max(z, 2) * 256) + 1 for z in DEPTHS_M], size, np.uint16)
            stored[0, :3] = 0, 1, 2
            save(root / f"disparity/{place}_disparity.png", stored)
            intrinsic = {"fx": fx, "fy": 2265.3, "u0": 1096.98, "v0": 513.137}
            camera = {"extrinsic": {"baseline": baseline, "pitch": 0.038}, "intrinsic": intrinsic}
            write(root / f"camera/{place}_camera.json", json.dumps(camera))
    return root


def freiburg_forest(root):
    """Sky, tree and obstacle. Depth has another shape than the photograph."""
    for seed, (split, name) in enumerate(
        [*(("train", f"b1-0951{i}") for i in range(4)), ("test", "b98-2008")]
    ):
        size, folder = (88 + seed, 48), root / split
        save(folder / f"rgb/{name}_Clipped.jpg", photo(size, seed))
        suffix = "_mask" if split == "train" else "_Clipped"
        save(folder / f"GT_color/{name}{suffix}.png", bands([(0, 120, 255), (0, 60, 0), (0, 0, 0)], size))
        save(folder / f"nir_gray/{name}.tif", bands(HEAT, size))
        save(folder / f"depth_gray/{name}_Clipped_redict_depth_gray.png", bands((200, 90, 9), (64, 48)))
        for other in "nir", "evi_color", "depth_color":
            save(folder / f"{other}/{name}.png", photo(size, seed + 9))
    return root


def mfnet(root):
    """Background, person and bump."""
    size = 64, 48
    lists = {"train": ["00001D", "00002D", "00003N"], "val": ["00010D"], "test": ["00020D", "00021N"]}
    for split, names in lists.items():
        flips = [f"{name}_flip" for name in names if split == "train"]
        write(root / f"{split}.txt", "\r\n".join(names + flips) + "\r\n")
        for name in names + flips[:1]:
            save(root / f"images/{name}.png", np.dstack([photo(size, int(name[:5])), bands(HEAT, size)]))
            save(root / f"labels/{name}.png", bands((0, 2, 8), size))
    return root


def synthia(root, view=""):
    """Sky, road and id 12. `view` makes it a video sequence."""
    size = 80, 48
    depth = bands([65535, *(100 * z for z in DEPTHS_M[1:])], size, np.uint16)
    labels = np.dstack([bands(v, size, np.uint16) for v in [(0, 0, 0), (0, 0, 4321), (1, 3, 12)]])  # BGR
    for i in range(5):
        save(root / "RGB" / view / f"{i:07d}.png", photo(size, i))
        for folder, pixels in (
            (f"Depth/{view or 'Depth'}", np.dstack([depth] * 3)),
            (f"GT/LABELS/{view}", labels),
        ):
            (root / folder).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(root / folder / f"{i:07d}.png"), pixels)
    return root


def sun_rgbd(root):
    """Wall, unlabelled and bag; but in the test frame, which is the tables' first, floor for wall."""
    frames = {
        "kv2/kinect2data/000002_2014-05-26_14-23-37_260595134347_rgbf000103-resize": (73, 53),
        "kv1/NYUdata/NYU0001": (56, 43),
        "kv1/NYUdata/NYU0002": (56, 43),
        "xtion/sun3ddata/hotel_uk/uk_1/0000123-000004": (59, 44),
        "realsense/lg/2014_10_21-11_35_37-1311000041": (68, 53),
    }
    server, tools = "/n/fs/sun3d/data/SUNRGBD/", root / "SUNRGBDtoolbox"
    meta = np.zeros((1, len(frames)), [(name, object) for name in ("sequenceName", "depthpath", "rgbpath")])
    for folder in "Metadata", "traintestSUNRGBD":
        (tools / folder).mkdir(parents=True)
    with h5py.File(tools / "Metadata/SUNRGBD2Dseg.mat", "w", userblock_size=512) as file:
        masks = file.create_dataset("SUNRGBD2Dseg/seglabel", (len(frames), 1), h5py.ref_dtype)
        for i, (name, size) in enumerate(frames.items()):
            folder = root / "SUNRGBD" / name
            save(folder / f"image/{i}.jpg", photo(size, i))
            for kind in "depth", "depth_bfx":
                stored = bands([8000 * z for z in DEPTHS_M], size, np.uint16)
                stored[0, :2] = 0 if kind == "depth" else stored[0, 2], 1  # 1 is 8192 mm
                save(folder / f"{kind}/{i}_abs.png", stored)
            write(folder / "intrinsics.txt", f"52 0 {size[0] / 2}\n0 52 {size[1] / 2}\n0 0 1\n")
            meta[0, i] = name, f"{server}{name}//depth/{i}_abs.png", f"{server}{name}/image/{i}.jpg"
            ids = bands((1 if i else 2, 0, 37), size, np.float64)
            masks[i, 0] = file.create_dataset(f"#refs#/{i}", data=ids.T).ref
    savemat(tools / "Metadata/SUNRGBDMeta.mat", {"SUNRGBDMeta": meta})
    paths = np.array([server + name + "/" * (i % 2) for i, name in enumerate(frames)], object)
    savemat(tools / "traintestSUNRGBD/allsplit.mat", {"alltest": paths[:1], "alltrain": paths[1:]})
    return root


def scannet(root, raw=False):
    """Ceiling (in no class), chair and other furniture. `raw` is an export, and otherwise frames_25k."""
    colour, depth = (130, 97), (64, 48)
    for split, scenes in SCANNET_LISTS.items():
        write(root / f"scannetv2_{split}.txt", "\n".join(scenes) + "\n")
        for scene in scenes:
            folder = root / ("scans" if raw else "scannet_frames_25k") / scene
            matrix = "intrinsic/intrinsic_depth.txt" if raw else "intrinsics_depth.txt"
            write(folder / matrix, "57.8 0 31.9 0\n0 57.9 24.2 0\n0 0 1 0\n0 0 0 1\n")
            for i in 0, 100:
                name = str(i) if raw else f"{i:06d}"
                save(folder / f"color/{name}.jpg", photo(colour, (i, int(scene[5:9]))))
                save(folder / f"depth/{name}.png", bands([1000 * z for z in DEPTHS_M], depth, np.uint16))
                ids = bands((41, 2, 1164), colour, np.uint16) if raw else bands((22, 5, 39), colour)
                save(folder / ("label-filt" if raw else "label") / f"{name}.png", ids)
    if raw:
        rows = ["id\traw_category\tnyu40id", "2\tchair\t5", "41\tceiling\t22", "1164\tbench\t39"]
        write(root / "scannetv2-labels.combined.tsv", "\n".join(rows))
    return root
