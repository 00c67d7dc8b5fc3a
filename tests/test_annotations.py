"""Labels as LabelMe, CVAT and COCO's tools save them."""

import base64
import io
import json
import pickle

import numpy as np
import pytest
from matplotlib.path import Path as Outline
from PIL import Image
from tiny import save

import fieldsense
from fieldsense.datasets.audit import audit
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.errors import InputError
from fieldsense.formats.annotations.canvas import draw
from fieldsense.formats.annotations.coco import expand_counts
from fieldsense.formats.annotations.shapes import ellipse, polygon, rectangle, unpack_runs

NAME = "12.500000"
SCENE = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [9, 9, 2, 9, 9, 9],
        [1, 1, 2, 2, 1, 1],
        [1, 1, 1, 1, 1, 1],
    ]
)
TRUTH = np.where(SCENE == 9, 255, SCENE)
COLORS = {"sky": (0, 120, 255), "trail": (170, 170, 170), "stone": (250, 50, 83), "background": (0, 0, 0)}
LABELMAP = "# label:color_rgb:parts:actions\n" + "".join(
    f"{name}:{r},{g},{b}::\n" for name, (r, g, b) in sorted(COLORS.items())
)
CVAT = f"""<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
  <image id="0" name="train/rgb/{NAME}.png" width="6" height="4">
    <mask label="stone" rle="0, 1, 1, 2" left="2" top="1" width="2" height="2" z_order="1"/>
    <polygon label="trail" points="0.00,2.00;6.00,2.00;6.00,4.00;0.00,4.00" z_order="0"/>
    <box label="sky" xtl="0" ytl="0" xbr="6" ybr="1" z_order="-1"/>
    <polyline label="horizon" points="0,1;6,1"/><tag label="sunny"/>
  </image>
  <image id="1" name="13.png" width="6" height="4"/>
</annotations>"""


def labelme(shapes=None, size=(6, 4)):
    png = io.BytesIO()
    Image.fromarray(np.array([[1, 0], [1, 1]], np.uint8)).save(png, "PNG")
    usual = [
        ("sky", "rectangle", [[6, 1], [0, 0]]),
        ("trail", "polygon", [[-3, 2], [6, 2], [6, 9], [-3, 9]]),
        ("stone", "mask", [[2, 1], [3, 2]]),
        ("horizon", "line", [[0, 1], [6, 1]]),
    ]
    mask = base64.b64encode(png.getvalue()).decode()
    listed = [
        {"label": label, "points": points, "shape_type": kind, "mask": mask if kind == "mask" else None}
        for label, kind, points in (usual if shapes is None else shapes)
    ]
    return json.dumps({"flags": {}, "shapes": listed, "imageHeight": size[1], "imageWidth": size[0]})


def coco(counts=(9, 2, 3, 1, 9), size=(4, 6)):
    shapes = [
        {"category_id": 7, "segmentation": {"counts": counts, "size": size}},
        {"category_id": 3, "segmentation": [[0, 2, 4, 2, 4, 4, 0, 4], [4, 2, 6, 2, 6, 4, 4, 4]]},
        {"category_id": 1, "segmentation": [], "bbox": [0, 0, 6, 1]},
    ]
    names = {1: "sky", 3: "trail", 7: "stone", 8: "unused"}
    document = {
        "categories": [{"id": number, "name": name} for number, name in names.items()],
        "images": [{"id": 5, "file_name": f"rgb\\{NAME}.png", "width": 6, "height": 4}],
        "annotations": [shape | {"image_id": 5} for shape in shapes],
    }
    return json.dumps(document)


def painted(colors=COLORS):
    return np.array([*colors.values()], np.uint8)[SCENE.clip(max=3)]


def make(root, files, yaml="", shape=(4, 6), orientation=None):
    for name in (NAME, "13"):
        photo = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
        save(root / "train" / "rgb" / f"{name}.png", photo, orientation)
    for name, content in files.items():
        (path := root / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content) if isinstance(content, str) else save(path, content)
    (root / "dataset.yaml").write_text(f"task: segmentation\nclasses: [sky, trail, stone]\n{yaml}")
    return root


def read(root):
    data = SegmentationData(root)
    (frame,) = data.frames("train")
    return pickle.loads(pickle.dumps(data)).read_labels(frame)


MASK = f"labels/SegmentationClass/rgb/{NAME}.png"
EXPORTS = {
    "LabelMe": {f"labels/{NAME}.json": labelme()},
    "LabelMe beside": {f"rgb/{NAME}.json": labelme(), "rgb/13.json": '{"exposure": 3}', "log.json": "{}\n{}"},
    "CVAT": {"labels/annotations.xml": CVAT},
    "CVAT in the split": {"annotations.xml": CVAT},
    "COCO": {"labels/task/annotations/instances_default.json": coco()},
    "COCO compressed": {"rgb/_annotations.coco.json": coco("923O6")},
    "masks": {"labels/labelmap.txt": LABELMAP, MASK: painted()},
    "masks of rows": {"labels/labelmap.txt": LABELMAP, MASK: np.uint8([1, 3, 2, 0])[SCENE.clip(max=3)]},
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_scene_and_its_bare_pixels_are_no_class(tmp_path, export):
    assert read(make(tmp_path, EXPORTS[export])).tolist() == TRUTH.tolist()
    found = audit(SegmentationData(tmp_path))[0]
    assert (found.errors, found.splits["train"].unlabelled) == ([], ("13",))
    assert any("21% of the pixels" in note and "`unannotated: CLASS`" in note for note in found.warnings)
    assert read(make(tmp_path, {}, "unannotated: sky")).tolist() == (SCENE % 9).tolist()
    assert not any("no shape" in note for note in audit(SegmentationData(tmp_path))[0].warnings)


def test_key_points_leave_an_object_its_mask_but_their_box_is_none(tmp_path):
    document = json.loads(coco())
    stone, trail, sky = document["annotations"]
    stone["keypoints"], trail["keypoints"], sky["keypoints"] = [2, 1, 2], [], []
    document["annotations"].append(sky | {"keypoints": [0, 1, 2], "bbox": [0, 1, 1, 1]})
    assert (read(make(tmp_path, {"labels/a.json": json.dumps(document)})) == TRUTH).all()


def test_a_frame_with_no_shape_does_not_become_the_unannotated_class(tmp_path):
    assert (read(make(tmp_path, {f"rgb/{NAME}.json": labelme([])}, "unannotated: sky")) == 255).all()


def test_labels_may_be_merged_and_left_out_and_a_typo_is_named(tmp_path):
    rows = enumerate(["Trail", "person", "__ignore__", "_background_"])
    files = {f"rgb/{NAME}.json": labelme([(name, "rectangle", [[0, y], [6, y + 1]]) for y, name in rows])}
    with pytest.raises(InputError, match=r"label Trail, which is no class. Did you mean trail\?"):
        read(make(tmp_path, files))
    yaml = "aliases: {Trail: trail}\nexclude: [person]\nunannotated: stone"
    assert read(make(tmp_path, files, yaml))[:, 0].tolist() == [1, 255, 255, 2]
    with pytest.raises(InputError, match=r"unannotated: skye is not a class. Did you mean sky\?"):
        read(make(tmp_path, files, "unannotated: skye"))


def test_a_rotation_is_followed_only_when_it_is_certain(tmp_path):
    files = EXPORTS["CVAT"]
    assert read(make(tmp_path, files, shape=(6, 4), orientation=6)).tolist() == TRUTH.tolist()
    for orientation, turns in ((6, -1), (3, 2)):
        with pytest.raises(InputError, match="exif: upright"):
            read(make(tmp_path, files, orientation=orientation))
        stored = read(make(tmp_path, files, "exif: stored", orientation=orientation))
        assert stored.tolist() == np.rot90(TRUTH, turns).tolist()


def test_a_scaled_image_is_reported_and_a_cropped_one_refused(tmp_path):
    files = {f"rgb/{NAME}.json": labelme(size=(300, 200))}
    found = audit(SegmentationData(make(tmp_path, files, shape=(100, 150))))[0]
    assert not found.errors
    assert any("drawn at another size" in note for note in found.warnings)
    with pytest.raises(InputError, match="is 300x200, but its frame is 300x197"):
        read(make(tmp_path, files, shape=(197, 300)))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({f"labels/{NAME}.json": labelme()[:-30]}, "is not sound LabelMe JSON"),
        ({f"labels/{NAME}.json": labelme([("sky", "cuboid", [])])}, "a shape is a cuboid"),
        ({"labels/a.json": coco()[:-9]}, "a.json is not sound JSON"),
        ({"labels/a.json": coco([9, 2])}, f"a.json#{NAME}.png is not sound COCO: .* 11 pixels of its 24"),
        ({"labels/a.json": coco(size=(6, 4))}, "a mask is 4x6, and its image 6x4"),
        ({"labels/a.xml": CVAT.replace(' xtl="0"', "")}, "it has no 'xtl'"),
        ({"labels/a.xml": "<annotations><track/></annotations>"}, "Export it as CVAT for images"),
        ({"labels/a.xml": CVAT, f"rgb/{NAME}.json": labelme()}, f"both label frame {NAME}"),
        ({"labels/a.xml": CVAT, f"labels/{NAME}.png": np.uint8(TRUTH)}, f"both label frame {NAME}"),
        ({"labels/a.xml": CVAT.replace(NAME, "frame_000001")}, "Names must be equal"),
        ({"labels/task.zip": ""}, "Unpack task.zip"),
        ({MASK: painted()}, "labelmap.txt is missing"),
        ({MASK: painted() // 2, "labels/labelmap.txt": LABELMAP}, "0,60,127, which labelmap.txt does not"),
        ({MASK: painted(), "labels/labelmap.txt": LABELMAP + "tar:0,0,0::"}, "both background and tar"),
    ],
)
def test_faults_are_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(make(tmp_path, files))


def test_shapes_drawn_on_a_camera_with_another_view_are_refused(tmp_path):
    lens = "{fx: 5, fy: 5, cx: 3, cy: 2}"
    files = {f"nir/{NAME}.png": painted()[..., 0], f"nir/{NAME}.json": labelme()}
    with pytest.raises(InputError, match="drawn on nir"):
        read(make(tmp_path, files, f"camera: {lens}\nsensors: {{nir: {{camera: {lens}}}}}"))


def test_prepare_turns_an_export_into_masks(tmp_path):
    fieldsense.prepare(make(tmp_path / "drawn", EXPORTS["COCO"]), tmp_path / "masks")
    assert read(tmp_path / "masks").tolist() == TRUTH.tolist()


def filled(patch, size=(40, 30)):
    return draw(None, size, [("any", patch)]).pixels[..., 0] > 0


def test_polygons_agree_with_matplotlib():
    centres = np.indices((40, 30)).T.reshape(-1, 2) + 0.5
    for points in np.random.default_rng(0).uniform(-10, 50, (30, 7, 2)):
        assert (filled(polygon(points, (40, 30))).ravel() == Outline(points).contains_points(centres)).all()


def test_round_and_turned_shapes():
    circle = filled(ellipse((20.5, 15.5), (10, 10), (40, 30)))
    assert circle.sum() == pytest.approx(317, abs=8)  # Gauss's count, of which 8 lie askew on the rim
    for shape in ellipse((20, 15), (12, 2), (40, 30), 45), rectangle((8, 13), (32, 17), (40, 30), 45):
        assert filled(shape)[[21, 8], [26, 26]].tolist() == [True, False]  # clockwise, with y down


def test_compressed_runs_agree_with_pycocotools():
    mask = np.zeros((40, 60), bool)
    mask[5:30, 20:24] = mask[2:4, 22:27] = mask[39, 59] = True
    assert (mask == unpack_runs(expand_counts("Ui0i0?0MYOEg0;YOEg0;YOj0000UY1O"), (60, 40)).T).all()
