"""Experts and their fusion: stages, the papers' recipes, and the reuse of trained experts."""

import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from test_train import fit, task

import fieldsense
from fieldsense.errors import InputError
from fieldsense.runtime.folder import WEIGHTS, read_manifest, write_manifest
from fieldsense.training.augment import relight
from fieldsense.training.config import Augmentation
from fieldsense.training.segmentation.config import SegmentationConfig
from fieldsense.training.transfer import load_network

SMALL = {"pretrained": False, "device": "cpu", "precision": "32-true", "batch_size": 4, "crop": (64, 64)}
ADAPNET = {"expert": "adapnet", "encoder": "test_resnet"}


def store(made, folder):
    """As much of a model folder as training reads."""
    folder.mkdir()
    save_file({key: x.contiguous() for key, x in made.network.state_dict().items()}, folder / WEIGHTS)
    write_manifest(folder, made.manifest)
    return folder


@pytest.fixture(scope="module")
def experts(dataset, tmp_path_factory):
    """Two trained AdapNets of different shapes."""
    root, folders = tmp_path_factory.mktemp("experts"), {}
    for skips, sensor in enumerate(["rgb", "depth"], 1):
        config = SMALL | {"network": {"encoder": "test_resnet", "skips": skips}, "learning_rate": 0.01}
        made = task(dataset, config, model="adapnet", sensors=[sensor])
        fit(made.stages(), root / f"{sensor}.training", 50)
        folders[sensor] = store(made, root / sensor)
    return folders


def states(network):
    return {key: x.clone() for key, x in network.state_dict().items()}


def test_one_run_trains_each_expert_and_then_only_the_fusion(dataset, tmp_path):
    made = task(dataset, SMALL | {"network": ADAPNET, "recipe": "thesis"}, model="cmode", size=(96, 64))
    network, stages = made.network, made.stages()
    assert [stage.share for stage in stages] == [150_000, 150_000, 50_000]
    assert [{round(g["lr"], 9) for g in s.optimizer().param_groups} for s in stages] == [
        {1e-3},
        {1e-3},
        {1e-5},
    ]
    assert made.manifest.architecture.options["gate_grid"] == [48, 24]
    parts = {"rgb": network.streams[0], "depth": network.streams[1], "gates": network.gates}
    for stage, expected in zip(stages, parts, strict=True):
        before = {name: states(part) for name, part in parts.items()}
        network.zero_grad()
        fit([stage], tmp_path / stage.name, 1)
        changed = [
            n for n, p in parts.items() if not all(map(torch.equal, before[n].values(), states(p).values()))
        ]
        assert changed == [expected]
    assert all(weight.grad is None for weight in network.streams.parameters())


def test_upnets_recipe_trains_one_more_refinement_in_each_stage(dataset, tmp_path):
    config = {"recipe": "thesis", "pretrained": False, "network": {"encoder": "vgg11"}}
    made = task(dataset, config, model="upnet", sensors=["rgb"], size=(96, 64))
    network, stages = made.network, made.stages()
    assert [(stage.share, stage.schedule, stage.batch.size) for stage in stages] == [(300_000, "poly", 1)] * 5
    assert (stages[0].batch.settings.rotation_deg, stages[0].batch.settings.hue) == (30, 0.1)
    optimizer = stages[0].optimizer()
    assert (type(optimizer), optimizer.defaults["momentum"]) == (torch.optim.SGD, 0.9)
    assert optimizer.param_groups[0]["lr"] == pytest.approx(1e-9 * 672 * 320, rel=0.01)
    for count, stage in enumerate(stages, 1):
        network.zero_grad()
        stage.loss(stage.batch(0)).backward()
        reached = [next(part.parameters()).grad is not None for part in (*network.refinements, network.last)]
        assert reached == [True] * count + [False] * (5 - count)
    assert 0 <= stages[0].score()["miou"] <= 1


def test_each_stage_has_its_own_papers_settings_under_the_users(dataset):
    config = SMALL | {"recipe": "thesis", "network": ADAPNET, "augmentation": {"rotation_deg": 3}}
    stages = task(dataset, config, model="lfc", size=(96, 64)).stages()
    assert [type(stage.optimizer()).__name__ for stage in stages] == ["AdamW", "AdamW", "SGD"]
    settings = [(s.batch.size, s.batch.settings.rotation_deg, s.batch.settings.scale) for s in stages[1:]]
    assert settings == [(4, 3, (0.5, 2)), (4, 3, (0.7, 1.4))]


@pytest.mark.parametrize(
    ("per_model", "message"),
    [
        ({"upnt": {}}, "Did you mean upnet"),
        ({"upnet": {"batchsize": 2}}, "per_model.upnet.*Did you mean batch_size"),
        ({"upnet": {"pretrained": False}}, "whole run"),
    ],
)
def test_wrong_settings_for_one_model_are_refused(per_model, message):
    with pytest.raises(InputError, match=message):
        SegmentationConfig.read({"per_model": per_model}).for_model("upnet")


def test_hue_turns_as_far_as_asked_and_leaves_grey():
    settings = Augmentation(gain=0, brightness=0, contrast=0, colour=0, vignette=0, hue=0.1)
    picture = np.array([[(80, 160, 80), (90, 90, 90)]], np.uint8)
    lit = np.vstack([relight(picture, settings, np.random.default_rng(seed)) for seed in range(200)])
    degrees = cv2.cvtColor(lit.astype(np.float32), cv2.COLOR_RGB2HSV)[:, 0, 0]
    assert (degrees.min(), degrees.max()) == pytest.approx((120 - 36, 120 + 36), abs=2)
    assert (lit[:, 1] == 90).all()


def test_an_average_of_reused_experts_takes_no_step_and_outlives_them(dataset, experts, tmp_path):
    for sensor, folder in experts.items():
        shutil.copytree(folder, tmp_path / sensor)
    (tmp_path / "config.yaml").write_text("experts: {rgb: rgb, depth: depth}")
    made = fieldsense.train(dataset, tmp_path / "fused", model="average", config=tmp_path / "config.yaml")
    assert made.training.steps == 0
    assert made.validation["miou"] > 0.7
    for sensor in experts:
        shutil.rmtree(tmp_path / sensor)
    for expert, folder in zip(load_network(tmp_path / "fused").experts, experts.values(), strict=True):
        torch.testing.assert_close(expert.state_dict(), load_network(folder).state_dict())
    tuning = task(dataset, SMALL, start=tmp_path / "fused")
    assert [stage.name for stage in tuning.stages()] == ["expert rgb", "expert depth"]


def test_only_missing_experts_train_and_a_fusion_carries_classes_over(dataset, experts, tmp_path):
    made = task(dataset, SMALL | {"network": ADAPNET, "experts": {"depth": experts["depth"]}}, model="cmode")
    run = fit(made.stages(), tmp_path, 15)
    assert [stage.name for stage in run.stages] == ["expert rgb", "fusion"]
    torch.testing.assert_close(states(made.network.experts[1]), states(load_network(experts["depth"])))
    x, turned = (
        torch.randn(1, 3, 40, 40),
        load_network(store(made, tmp_path / "fused"), ["box", "sky", "ground"]),
    )
    torch.testing.assert_close(turned(x, x), made.network(x, x)[:, [2, 0, 1]], atol=1e-4, rtol=1e-4)


def test_ssma_takes_the_stream_of_a_reused_adapnet_pp(dataset, experts, tmp_path):
    single = task(
        dataset, SMALL | {"network": {"encoder": "test_resnet"}}, model="adapnet++", sensors=["depth"]
    )
    config = SMALL | {"experts": {"depth": store(single, tmp_path / "depth")}}
    made = task(dataset, config, model="ssma")
    assert [stage.name for stage in made.stages()] == ["expert rgb", "fusion", "decoder"]
    torch.testing.assert_close(states(made.network.streams[1]), states(single.network.streams[0]))
    with pytest.raises(InputError, match="`rates`"):
        task(dataset, config | {"network": {"rates": [1, 2, 3]}}, model="ssma")
    with pytest.raises(InputError, match=r"made of adapnet\+\+"):
        task(dataset, SMALL | {"experts": experts}, model="ssma")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("0.001", "0.003", "it knows values from 1.1"), ("ground", "soil", "has the class ground")],
)
def test_an_expert_of_other_data_is_refused(dataset, experts, tmp_path, old, new, message):
    data = shutil.copytree(dataset, tmp_path / "data")
    (data / "dataset.yaml").write_text((data / "dataset.yaml").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        task(data, {"experts": experts}, model="late")


def test_a_reused_expert_keeps_the_span_that_it_learnt(dataset, experts, tmp_path):
    data = shutil.copytree(dataset, tmp_path / "data")
    (data / "dataset.yaml").write_text((data / "dataset.yaml").read_text().replace("0.001", "0.00095"))
    made = task(data, {"experts": experts}, model="maximum")
    assert made.manifest.sensors[1].span == read_manifest(experts["depth"]).sensors[0].span


def test_experts_that_do_not_fit_the_request_are_refused(dataset, experts, tmp_path):
    other = shutil.copytree(experts["rgb"], tmp_path / "other")
    manifest = json.loads((other / "model.json").read_text())
    manifest["sensors"][0]["dtype"] = "uint16"
    (other / "model.json").write_text(json.dumps(manifest))
    for config, changes, message in [
        ({"experts": {"rgb": experts["depth"]}}, {}, "trained on depth"),
        ({"experts": {"nir": experts["rgb"]}}, {}, "the sensors are rgb, depth"),
        ({"experts": {"rgb": other}}, {}, "reads 3-channel uint16"),
        ({"experts": experts, "network": {"gate_widht": 8}}, {}, "gate_widht"),
        ({"experts": experts}, {"model": "stack"}, "stack has no experts"),
        ({"experts": experts}, {"start": experts["rgb"]}, "or --from"),
    ]:
        with pytest.raises(InputError, match=message):
            task(dataset, config, **{"model": "cmode"} | changes)
