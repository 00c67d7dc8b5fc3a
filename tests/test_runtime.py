import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch

import fieldsense
from fieldsense.errors import InputError
from fieldsense.metrics.confidence import best_temperature, softmax, temperature_losses
from fieldsense.runtime import choice
from fieldsense.runtime.folder import read_manifest
from fieldsense.sensors.encoding import encode
from fieldsense.streams import open_frames
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.transfer import load_network


@pytest.fixture(scope="module")
def loaded(trained):
    return fieldsense.load(trained, engine="openvino-fp32")


@pytest.fixture
def model(loaded):
    loaded.reset()
    return loaded


@pytest.fixture(scope="module")
def frames(dataset):
    return [frame.load() for frame in open_frames(dataset / "test", ["rgb", "depth"])]


def edited(trained, tmp_path, **changes):
    folder = shutil.copytree(trained, tmp_path / "model")
    document = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(document | changes))
    return folder


def test_labels_and_confidence_are_the_pytorch_networks(model, trained, frames):
    readings = model.read(frames[0])
    xs = [normalise(torch.tensor(encode(readings[s.name], s, None)[None])) for s in model.manifest.sensors]
    chances = (load_network(trained)(*xs)[0].detach() / model.manifest.temperatures["0_1"]).softmax(0)
    result = model(**frames[0])
    assert (result.sensors, result.faults, result.labels.dtype) == (("rgb", "depth"), {}, np.uint8)
    assert np.mean(result.labels == chances.argmax(0).numpy()) > 0.999
    assert "confidence" not in vars(result)
    np.testing.assert_allclose(result.confidence, chances.amax(0), atol=2e-3)


@pytest.mark.parametrize(
    ("sensor", "dead", "reason"),
    [
        ("rgb", np.zeros((64, 96, 3), np.uint8), "black"),
        ("rgb", np.full((64, 96, 3), 255, np.uint8), "saturated"),
        ("rgb", np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8), "noise"),
        ("depth", np.zeros((64, 96), np.uint16), "invalid"),
        ("depth", np.full((64, 96), np.nan), "invalid"),
    ],
)
def test_a_dead_sensor_is_as_good_as_absent(model, frames, sensor, dead, reason):
    result, without = model(frames[0] | {sensor: dead}), model(frames[0] | {sensor: None})
    assert result.faults == {sensor: reason}
    assert result.sensors == without.sensors == tuple({"rgb", "depth"} - {sensor})
    assert np.array_equal(result.labels, without.labels)


def test_a_frozen_sensor_is_left_out_until_it_moves(model, frames):
    for count in range(12):
        result = model(rgb=frames[count % 6]["rgb"], depth=frames[0]["depth"], stamp=count / 10)
    assert result.faults == {"depth": "frozen"}
    assert model(**frames[2], stamp=1.2).sensors == ("rgb", "depth")


def test_with_no_usable_sensor_nothing_is_claimed(model):
    result = model(rgb=np.zeros((30, 50, 3), np.uint8))
    assert (result.sensors, result.labels.shape) == ((), (30, 50))
    assert (result.labels == 255).all()
    assert not result.confidence.any()


def test_after_one_call_even_with_black_frames_nothing_needs_compiling(trained, frames):
    model = fieldsense.load(trained)
    model({name: 0 * pixels for name, pixels in frames[0].items()})
    compiled = model.graph._compiled.cache_info().misses
    model(**frames[0])
    model(rgb=frames[1]["rgb"])
    model(depth=frames[1]["depth"])
    assert model.graph._compiled.cache_info().misses == compiled


def test_larger_frames_with_alpha_and_a_smaller_depth_give_labels_at_their_size(model, frames):
    rgb = frames[0]["rgb"].repeat(3, 0).repeat(3, 1)
    result = model(rgb=np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)]), depth=frames[0]["depth"])
    assert result.labels.shape == result.confidence.shape == (192, 288)
    assert np.array_equal(result.labels[1::3, 1::3], model(**frames[0]).labels)


def test_depth_in_any_stated_unit_gives_the_same_labels(model, frames):
    depth = frames[0]["depth"]
    expected = model(depth=depth).labels
    assert np.mean(model(depth=depth / 1000).labels == expected) > 0.999
    assert (
        np.mean(model(depth=depth.astype(np.int32) * 10, scales={"depth": 1e-4}).labels == expected) > 0.999
    )
    with pytest.raises(InputError, match="unknown unit"):
        model(depth=depth.astype(np.int32))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "at least one of: rgb, depth"),
        ({"dept": np.ones((8, 8))}, "Did you mean depth"),
        ({"rgb": np.ones((8, 8, 3))}, "uint8 is expected"),
        ({"rgb": np.ones((3, 64, 96), np.uint8)}, "shape"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(model, given, message):
    with pytest.raises(InputError, match=message):
        model(**given)


def test_threads_get_their_own_results(model, frames):
    readings = [model.read(frame) for frame in frames] * 4
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.segment, readings))
    assert all(
        np.array_equal(r.labels, model.segment(x).labels) for r, x in zip(results, readings, strict=True)
    )


def test_a_wider_lens_is_given_more_pixels(trained, tmp_path, frames):
    lens = {"fx": 100, "fy": 100, "cx": 48, "cy": 32, "size": (96, 64)}
    folder = edited(trained, tmp_path, camera=lens)
    assert fieldsense.load(folder, camera=lens)(**frames[0]).logits.size == (96, 64)
    assert fieldsense.load(folder, camera=lens | {"fx": 80, "fy": 80})(**frames[0]).logits.size == (120, 80)


def test_a_lens_with_no_size_is_the_first_sensors_even_when_that_fails(trained, tmp_path, frames):
    lens = {"fx": 100, "fy": 100, "cx": 48, "cy": 32}
    model = fieldsense.load(
        edited(trained, tmp_path, camera=lens | {"size": (96, 64)}), camera=lens | {"fx": 80}
    )
    depth = frames[0]["depth"][::2, ::2]
    assert model(rgb=frames[0]["rgb"], depth=depth).logits.size == model(depth=depth).logits.size == (120, 80)


def test_load_takes_the_fastest_variant_that_was_kept(trained, tmp_path):
    times = {"openvino-int8": (1, False), "onnxruntime-fp32": (2, True), "openvino-fp32": (3, True)}
    variants = {
        name: {"loss": 0, "agreement": 1, "ms": ms, "kept": kept} for name, (ms, kept) in times.items()
    }
    folder = edited(trained, tmp_path, variants=variants)
    assert fieldsense.load(folder).engine == "onnxruntime-fp32"
    assert fieldsense.load(folder, engine="openvino").engine == "openvino-fp32"
    with pytest.raises(InputError, match="not accurately enough"):
        fieldsense.load(folder, engine="openvino-int8")


def test_another_machine_checks_the_variants_once(trained, tmp_path, monkeypatch):
    folder = edited(trained, tmp_path, machine="another")
    sound = choice.ranking(folder, read_manifest(folder))
    assert {"openvino-fp32", "onnxruntime-fp32"} <= {variant.name for variant in sound}
    monkeypatch.delattr(choice.Probe, "measure")
    assert choice.ranking(folder, read_manifest(folder)) == sound


def test_an_engine_that_fails_is_tried_again_only_after_a_day(trained, tmp_path, monkeypatch):
    def measure(_, graph):
        tried.append(graph.variant.name)
        return (1, 1) if graph.variant.engine == "openvino" else None

    folder, tried, now = edited(trained, tmp_path, machine="a busy one"), [], time.time()
    monkeypatch.setattr(choice.Probe, "measure", measure)
    for hours, tries in (0, 1), (23, 1), (25, 2):
        monkeypatch.setattr(time, "time", lambda hours=hours: now + 3600 * hours)
        assert {variant.engine for variant in choice.ranking(folder, read_manifest(folder))} == {"openvino"}
        assert tried.count("onnxruntime-fp32") == tries


def test_an_engine_that_gives_other_answers_there_is_not_used(trained, tmp_path):
    folder = edited(trained, tmp_path, machine="a third")
    probe = choice.Probe.load(folder)
    choice.Probe(probe.inputs, probe.outputs, (probe.answers + 1) % 3).save(folder)
    with pytest.raises(InputError, match="No engine gives the stored answers"):
        fieldsense.load(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "Upgrade"),
        ({"encodings": {"rgb": "levels", "depth": "another"}}, "Upgrade"),
        ({"sensors": 3}, "damaged"),
    ],
)
def test_a_folder_that_cannot_be_understood_is_refused(trained, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        fieldsense.load(edited(trained, tmp_path, **changes))


def test_a_graph_that_is_cut_or_reads_other_files_is_refused(trained, tmp_path):
    path = edited(trained, tmp_path) / "graph.onnx"
    onnx.save_model(onnx.load_model(path), path, save_as_external_data=True)
    with pytest.raises(InputError, match="other files"):
        fieldsense.load(path.parent, engine="openvino-fp32")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        fieldsense.load(path.parent, engine="openvino-fp32")


@pytest.mark.parametrize("truth", [0.5, 1, 3])
def test_calibration_finds_the_temperature_that_drew_the_labels(truth):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2 * truth, (5, 20_000)).astype(np.float32)
    labels = (softmax(logits, truth).cumsum(axis=0) < rng.random(20_000)).sum(axis=0)
    assert best_temperature(temperature_losses(logits, labels)) == pytest.approx(truth, rel=0.08)


@pytest.mark.parametrize(("ms", "precision"), [(9, "bf16"), (7, "int8")])
def test_int8_is_chosen_only_for_a_clear_gain(ms, precision):
    assert choice._by_time({"openvino-int8": ms, "openvino-bf16": 10})[0].precision == precision
