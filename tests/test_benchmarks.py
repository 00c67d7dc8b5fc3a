from functools import partial

import pytest

from benchmarks import compare, motion, networks, speed, terrain
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.networks.registry import ARCHITECTURES
from fieldsense.runtime.folder import read_manifest


def test_one_command_measures_us_and_the_peer_and_a_rerun_adds_nothing(
    trained, dataset, tmp_path, monkeypatch
):
    def reuse(_, out, **__):
        out.symlink_to(trained)
        return read_manifest(out)

    monkeypatch.setattr("fieldsense.train", reuse)
    monkeypatch.setattr(compare, "SIZE", (128, 64))
    monkeypatch.setattr(compare, "side_by_side", partial(speed.side_by_side, rounds=1))
    monkeypatch.setattr(compare, "folder_speed", partial(speed.folder_speed, frames=10))
    words = f"--out {tmp_path} --minutes 0.01 --peers mobilenetv3 --from-scratch".split()
    results = compare.compare(compare.parse([str(dataset), *words]))
    ours, peer = results["fast-0.01min-seed0"], results["peer-0.01min-mobilenetv3"]
    assert ours["black rgb"] == pytest.approx(ours["only depth"], abs=0.002)
    assert peer["steps"] >= 1
    timed = {f"fast on {ours['engine']}", "tuned peer on openvino-int8", "plain peer on onnxruntime-fp32"}
    assert results["peer by engine"]["openvino-fp32"] == pytest.approx(peer["miou"], abs=0.01)
    assert timed <= {*results["ms"]}
    assert compare.compare(compare.parse([str(dataset), *words])) == results


def test_the_eager_network_is_timed_beside_the_default_engine(trained, dataset):
    times = speed.against_eager(trained, SegmentationData(dataset), (128, 64))
    assert len(times) == 2
    assert "eager" in times


def test_every_row_of_the_network_table_has_the_same_budget(dataset, tmp_path):
    rows = networks.runs(networks.parse([str(dataset), "--out", str(tmp_path), "--steps", "100"]))
    experts = rows.pop("expert-rgb")["steps"] + rows.pop("expert-depth")["steps"]
    assert list(rows) == list(ARCHITECTURES)
    assert {row["steps"] + experts * ("experts" in row["config"]) for row in rows.values()} == {100}


def test_a_fold_tests_on_its_own_recordings_and_trains_on_the_rest(sounds, tmp_path):
    for path in sounds.glob("train/*/*"):
        (tmp_path / "all/train" / path.parent.name).mkdir(parents=True, exist_ok=True)
        (tmp_path / "all/train" / path.parent.name / path.name).symlink_to(path)
    (tmp_path / "all/dataset.yaml").write_text("task: terrain")
    fold = terrain.fold(tmp_path / "all", "3", tmp_path / "fold")
    stems = [{path.stem for path in fold.glob(f"{split}/*/*")} for split in ("train", "test")]
    assert stems == [{"0", "1", "2", "4"}, {"3"}]


def test_thresholded_flow_finds_a_box_that_slides(sequences):
    assert motion.baseline(sequences)["moving IoU"] > 0.6
