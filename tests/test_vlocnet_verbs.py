"""Training, running and explaining the published localisation models."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from test_report import Page
from tiny import on_one_engine

import fieldsense
from fieldsense.datasets.localization.layout import LocalizationData
from fieldsense.datasets.world import write_localization
from fieldsense.errors import InputError
from fieldsense.formats.trajectories import read_tum, write_tum
from fieldsense.geometry.poses import mounted_pose, pose_from
from fieldsense.networks.localization.fusion import Past
from fieldsense.runtime.localization.regression import network_input
from fieldsense.training.config import merged
from fieldsense.training.job import Request
from fieldsense.training.localization.batches import as_vector
from fieldsense.training.localization.config import RegressionConfig
from fieldsense.training.localization.task import RegressionTask
from fieldsense.training.machine import Machine
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.transfer import load_network

QUICK = {
    "pretrained": False,
    "device": "cpu",
    "precision": "32-true",
    "batch_size": 8,
    "check_frames": 4,
    "network": {"encoder": "test_resnet", "hidden": 32},
}
SIZE = 64, 64


def train(place, out, steps, config, **options):
    on_one_engine(
        fieldsense.train, place, out, steps=steps, size=SIZE, config=merged(QUICK, config), **options
    )
    return out


def task_for(place, config, model="vlocnet++", **changes):
    settings = RegressionConfig.read(merged(QUICK, config))
    unset = dict.fromkeys(("out", "sensors", "minutes", "steps", "start"))
    request = Request(dataset=place, model=model, seed=0, config=settings, **unset | {"size": SIZE} | changes)
    return RegressionTask(request, Machine("cpu", "32-true", 0))


def frames(place, split="test"):
    data = LocalizationData(place)
    return [data.read(shot).rgb for shot in data.runs(split)[0]]


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "place"
    return write_localization(root, passes={"train": 2, "test": 1}, size=(80, 80), frames=10, step_m=0.5)


@pytest.fixture(scope="module")
def vlocnet(place, tmp_path_factory):
    config = {"learning_rate": 5e-3, "stages": {"pose": 8, "odometry": 1, "joint": 1}}
    return train(place, tmp_path_factory.mktemp("runs") / "vlocnet", 110, config, model="vlocnet")


@pytest.fixture(scope="module")
def multitask(place, tmp_path_factory):
    config = {"network": {"semantic": "adapnet"}, "optimization": "alternating", "stages": {"joint": 1}}
    return train(place, tmp_path_factory.mktemp("runs") / "multitask", 6, config, model="vlocnet++")


def test_it_learns_where_it_is(vlocnet, place):
    positions = np.array([shot.world_from_camera[:3, 3] for shot in LocalizationData(place).runs("test")[0]])
    guessing_m = np.median(np.linalg.norm(positions - positions.mean(axis=0), axis=1))
    assert fieldsense.evaluate(vlocnet, place, degradations=False).scores.median_m < 0.6 * guessing_m


@pytest.mark.parametrize("name", ["vlocnet", "multitask"])
def test_no_true_pose_or_depth_reaches_prediction(name, place, tmp_path, request):
    folder, false = request.getfixturevalue(name), shutil.copytree(place, tmp_path / "false")
    sequence = false / "test" / "test-00"
    shutil.rmtree(sequence / "depth")
    lies = {stamp: mounted_pose((50, int(stamp), 0), 2) for stamp in read_tum(sequence / "poses.txt")}
    write_tum(sequence / "poses.txt", lies)
    (honest,), (misled,) = (
        fieldsense.evaluate(folder, at, degradations=False).tracks for at in (place, false)
    )
    assert not np.allclose(honest.truth, misled.truth)
    assert np.array_equal(honest.estimate, misled.estimate)
    assert np.array_equal(honest.motion, misled.motion, equal_nan=True)
    model = fieldsense.load(folder)
    assert np.array_equal([model(rgb=rgb).world_from_camera for rgb in frames(place)], honest.estimate)


@pytest.mark.parametrize("name", ["vlocnet", "multitask"])
def test_a_stream_is_the_network_fed_its_own_answers(name, place, request):
    folder = request.getfixturevalue(name)
    model, network, past = fieldsense.load(folder), load_network(folder), None
    for number, rgb in enumerate(frames(place)[:3]):
        found = model(rgb=rgb)
        with torch.no_grad():
            answer = network(
                normalise(torch.tensor(network_input(model.manifest, rgb, model.camera))[None]), past
            )
        past, pose = Past(answer.memory), answer.pose[0].numpy()
        wanted = pose_from(pose[:3] + model.manifest.regression.origin, pose[3:])
        assert found.world_from_camera == pytest.approx(wanted, abs=1e-3)
        assert found.state == ("tracked" if number else "found")
        assert (found.previous_from_current is None) == (number == 0)
        assert 0 < found.quality <= 1
    assert found.labels.shape == (80, 80) if name == "multitask" else found.labels is None


def test_quality_halves_where_the_streams_disagree_by_three_times_the_usual(vlocnet, place):
    model, rgb = fieldsense.load(vlocnet), frames(place)[0]
    usual_m, memory = model.manifest.regression.step_m, np.zeros(1)
    answers = ([[x, 0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0, 1]] for x in (0, 1, 2 + 3 * usual_m))
    model.graph = lambda *_: (np.array(next(answers)), memory)
    assert [model(rgb=rgb).quality for _ in range(3)] == pytest.approx([0.5, 1, 0.5])


def test_odometry_alone_gives_motion_and_starts_a_multitask_model(vlocnet, place, tmp_path):
    odometry = train(place, tmp_path / "vo", 2, {"network": {"tasks": ["odometry"]}}, model="vlocnet")
    model = fieldsense.load(odometry)
    first, second = (model(rgb=rgb) for rgb in frames(place)[:2])
    assert (first.state, second.state, second.world_from_camera) == ("lost", "tracked", None)
    assert second.previous_from_current.shape == (4, 4)

    task = task_for(place, {"single_task": {"pose": vlocnet, "odometry": odometry}}, "vlocnet")
    assert [stage.name for stage in task.stages()] == ["joint"]
    posing, moving = (load_file(folder / "weights.safetensors") for folder in (vlocnet, odometry))
    for key, weight in task.network.state_dict().items():
        assert torch.equal(weight, (moving if key.startswith("odometry") else posing)[key]), key


def test_stages_follow_the_tasks_and_labels(vlocnet, place, tmp_path):
    def names(*arguments, **options):
        return [stage.name for stage in task_for(*arguments, **options).stages()]

    assert names(place, {"network": {"semantic": "adapnet"}}) == ["pose", "odometry", "semantics", "joint"]
    assert names(place, {}, None, start=vlocnet) == ["joint"]
    bare = shutil.copytree(place, tmp_path / "bare", ignore=shutil.ignore_patterns("labels", "depth"))
    assert names(bare, {}) == ["pose", "odometry", "joint"]


def test_without_depth_or_a_camera_views_keep_what_they_cannot_change(place, tmp_path):
    bare = shutil.copytree(place, tmp_path / "bare", ignore=shutil.ignore_patterns("labels", "depth"))
    for kept in 3, 7:
        task = task_for(bare, {})
        stage, origin = task.stages()[0], task.manifest.regression.origin
        runs = LocalizationData(bare).runs("train")
        real = np.array([as_vector(shot.world_from_camera) for run in runs for shot in run]) - [
            *origin,
            0,
            0,
            0,
            0,
        ]
        gaps = np.abs(stage.batch(0)[1].poses[:, None] - real)
        assert gaps[..., :kept].max(axis=2).min(axis=1).max() < 1e-4
        assert (gaps.max(axis=2).min(axis=1).max() > 1e-2) == (kept == 3)
        (bare / "dataset.yaml").write_text("task: localization\n")


def test_the_thesis_recipe_crops_224_from_a_short_side_of_256(place):
    task = task_for(place, {"recipe": "thesis"}, "vlocnet", size=None)
    assert (task.manifest.size, task.manifest.regression.view.size) == ((256, 256), (224, 224))
    assert (task.default_steps, task.network.options["elu_from"]) == (3 * 120_000, "res1")
    assert task.stages()[0].batch(0)[1].rgb.shape == (8, 224, 224, 3)


def test_bad_requests_are_refused(vlocnet, place):
    for message, config, changes in (
        ("Leave out --sensors", {}, {"sensors": ["rgb"]}),
        ("is a vlocnet model", {}, {"start": vlocnet}),
        ("Leave out --size", {}, {"start": vlocnet, "size": (128, 128)}),
        ("does not fit at", {"single_task": {"pose": vlocnet}}, {}),
        ("leaves odometry untrained", {"stages": {"pose": 1}}, {}),
        ("crop exceeds", {"crop": (96, 96)}, {}),
    ):
        with pytest.raises(InputError, match=message):
            task_for(place, config, **changes)


def test_explain_draws_the_maps_and_embeddings_of_two_models(vlocnet, multitask, place, tmp_path):
    found = fieldsense.explain(vlocnet, place, tmp_path / "page.html", against=multitask, frames="000003.png")
    assert found.own.embedding.shape == found.against.embedding.shape == (10, 3)
    assert found.own.likeness > 0.5
    (frame,) = found.own.frames
    assert frame.name == "test-00/000003"
    assert {(cam.shape, cam.min(), cam.max()) for cam in frame.maps.values()} == {(SIZE, 0, 1)}
    assert {"Feature embedding", "position, Res5", "classes"} <= {
        *Page((tmp_path / "page.html").read_text()).images
    }
    with pytest.raises(InputError, match="such as test-00/000000"):
        fieldsense.explain(vlocnet, place, frames="nowhere")
    with pytest.raises(InputError, match="--occlusion does not apply"):
        fieldsense.explain(vlocnet, place, occlusion=True)


def test_named_stages_replace_the_recipes():
    assert RegressionConfig.read({"stages": {"joint": 1}}, "thesis").stages == {"joint": 1}


def test_a_stored_regressor_gives_its_stored_answers_and_refuses_another_shape_of_frame():
    stored = Path(__file__).parent / "stored"
    model, known = (
        fieldsense.load(stored / "vlocnet-1", "onnxruntime-fp32"),
        np.load(stored / "vlocnet-1.npz"),
    )
    *_, last = map(model, known["frames"])
    np.testing.assert_allclose(last.world_from_camera, known["pose"], atol=1e-3)
    np.testing.assert_allclose(last.previous_from_current, known["motion"], atol=1e-3)
    with pytest.raises(InputError, match="calibrated for"):
        model(known["frames"][0][:, ::2])
