import json
import shutil
import signal
import sys
from dataclasses import replace

import pytest
import timm
import torch
from safetensors.torch import save_file
from tiny import QUICK, make_dataset, on_one_engine
from torch import nn

import fieldsense
from fieldsense.errors import InputError
from fieldsense.runtime.folder import building, read_history, read_manifest
from fieldsense.training import loop
from fieldsense.training.job import Request
from fieldsense.training.machine import Machine
from fieldsense.training.segmentation.config import SegmentationConfig
from fieldsense.training.segmentation.task import SegmentationTask
from fieldsense.training.transfer import load_network

CPU = Machine("cpu", "32-true", 0)


def task(dataset, config=QUICK, **changes):
    nothing = dict.fromkeys(["model", "sensors", "minutes", "steps", "size", "start"])
    request = Request(
        dataset=dataset, out=dataset, seed=0, config=SegmentationConfig.read(config), **nothing | changes
    )
    return SegmentationTask(request, CPU)


def fit(stages, folder, steps):
    run = loop.Run(stages, CPU, folder / "run.checkpoint", steps=steps, minutes=None, seed=0)
    run.fit()
    return run


def test_the_folder_is_complete_and_says_what_made_it(trained):
    manifest = read_manifest(trained)
    assert {*manifest.files, "model.json"} == {path.name for path in trained.iterdir()}
    assert {"weights.safetensors", "graph.onnx", "report.html"} <= {*manifest.files}
    assert (manifest.training.steps, manifest.training.frames) == (100, {"train": 24, "val": 6})
    assert "--steps 100" in manifest.training.command
    assert manifest.validation["miou"] > 0.8
    assert {"openvino-fp32", "openvino-int8", "onnxruntime-fp32"} <= {*manifest.variants}
    assert all(trial.kept == (trial.loss <= 0.005) for trial in manifest.variants.values())
    losses = [row["loss"] for row in read_history(trained)]
    assert losses[-1] < losses[0] / 2
    logs = trained.with_name("tiny.training")
    assert list(logs.glob("*/events.out.tfevents*"))
    assert not list(logs.glob("*.checkpoint"))


def test_an_interrupted_run_resumes_to_the_same_weights(dataset, tmp_path, monkeypatch):
    whole = task(dataset)
    fit(whole.stages(), tmp_path / "whole", 6)

    monkeypatch.setattr(loop, "_SAVE_EVERY_S", 0)
    (stage,), handler = task(dataset).stages(), signal.getsignal(signal.SIGINT)

    def batch(step):
        if step == 4:
            raise KeyboardInterrupt
        return stage.batch(step)

    with pytest.raises(KeyboardInterrupt):
        fit([replace(stage, batch=batch)], tmp_path / "cut", 6)
    assert signal.getsignal(signal.SIGINT) == handler

    resumed, seen = task(dataset), []
    (stage,) = resumed.stages()
    fit([replace(stage, batch=lambda step: seen.append(step) or stage.batch(step))], tmp_path / "cut", 6)
    assert seen[0] >= 3
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict())


@pytest.mark.skipif(sys.platform != "linux", reason="workers are used on Linux only")
def test_worker_processes_change_no_weight(dataset, tmp_path):
    weights = []
    for workers in 0, 2:
        made, machine = task(dataset), replace(CPU, workers=workers)
        loop.Run(
            made.stages(), machine, tmp_path / f"{workers}.checkpoint", steps=3, minutes=None, seed=0
        ).fit()
        weights.append(made.network.state_dict())
    torch.testing.assert_close(*weights)


def test_a_diverging_loss_stops_the_run(tmp_path):
    line = nn.Linear(1, 1)
    stage = loop.Stage(
        name="any",
        module=line,
        batch=lambda _: torch.tensor([torch.nan]),
        loss=lambda x: line(x).sum(),
        optimizer=lambda: torch.optim.SGD([{"params": line.parameters(), "peak_lr": 1}]),
        score=dict,
    )
    with pytest.raises(InputError, match="diverged"):
        fit([stage], tmp_path, 20)


def test_ssma_trains_experts_then_fusion_then_only_the_decoder(dataset, tmp_path):
    config = {"pretrained": False, "batch_size": 2, "network": {"encoder": "resnet18"}, "recipe": "thesis"}
    ssma = task(dataset, config, model="ssma", size=(96, 64))
    network, stages = ssma.network, ssma.stages()
    assert [stage.share for stage in stages] == [150_000, 150_000, 100_000, 50_000]
    assert ssma.default_steps == 450_000
    rates = [{round(group["lr"], 9) for group in stage.optimizer().param_groups} for stage in stages]
    assert rates == [{1e-3}, {1e-3}, {1e-3, 1e-4}, {1e-5}]

    parts = {"rgb": network.streams[0], "depth": network.streams[1], "decoder": network.decoder}
    for stage, expected in zip(stages, [{"rgb"}, {"depth"}, {*parts}, {"decoder"}], strict=True):
        before = {name: [x.clone() for x in part.state_dict().values()] for name, part in parts.items()}
        fit([stage], tmp_path / stage.name, 1)
        same = {
            name: all(map(torch.equal, before[name], part.state_dict().values()))
            for name, part in parts.items()
        }
        assert {name for name in parts if not same[name]} == expected


def test_training_sets_frames_aside_and_never_reads_test(tmp_path):
    data = make_dataset(tmp_path / "data", sensors=["thermal"], frames={"train": 9, "test": 2}, size=(70, 50))
    for path in (data / "test").glob("*/*"):
        path.write_bytes(b"not an image")
    made = on_one_engine(
        fieldsense.train, data, tmp_path / "model", minutes=0.02, config=QUICK | {"batch_size": 1}
    )
    assert made.training.frames == {"train": 8, "val": 1}
    assert made.size == (70, 50)
    assert made.training.steps >= 1


def test_fine_tuning_carries_classes_over_by_name(trained, dataset, tmp_path):
    data = shutil.copytree(dataset, tmp_path / "data")
    text = "task: segmentation\nclasses: {box: 2, soil: 1, sky: 0, cow: 9}\nsensors: {depth: {scale: 0.001}}"
    (data / "dataset.yaml").write_text(text)
    old, new = load_network(trained), task(data, {}, start=trained).network
    x = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(new(x, x)[:, [2, 0]], old(x, x)[:, [0, 2]])
    assert new(x, x).shape[1] == 4
    with pytest.raises(InputError, match="Remove --sensors"):
        task(data, {}, start=trained, sensors=["rgb"])


def test_a_network_of_other_shapes_is_not_filled_with_the_stored_weights(trained):
    with pytest.raises(InputError, match="does not fit the configured `network`"):
        load_network(trained, side_encoder="mobilenetv3_small_075")


@pytest.mark.parametrize(
    ("model", "network", "message"),
    [
        ("fast", {"encoder": "dla34", "drop_path": 0}, "fast needs"),
        ("fast", {"name": "adapnet"}, "cannot be built"),
        ("ssma", {"encoder": "test_resnet", "skip_channels": 0}, "1 or more"),
        ("ssma", {"encoder": "test_resnet", "units": "multigrid"}, "laid out as ResNet-50"),
        ("lfc", {"per_sensor": {"rgb": "fast"}}, "of the form"),
    ],
)
def test_options_that_cannot_hold_are_refused(dataset, model, network, message):
    with pytest.raises(InputError, match=message):
        task(dataset, {"pretrained": False, "network": network}, model=model)


def test_settling_takes_back_a_favour_to_one_class(trained, dataset):
    tuned = task(dataset, {"match_areas": 1}, start=trained)
    biases = [decoder.classify.bias.data for decoder in tuned.network.decoders]
    for bias in biases:
        bias[2] += 20
    favoured = [float(bias[2] - bias[1]) for bias in biases]
    tuned.settle()
    assert all(float(bias[2] - bias[1]) < before - 10 for bias, before in zip(biases, favoured, strict=True))


def test_weights_that_cannot_be_had_stop_training(dataset, tmp_path):
    with pytest.raises(InputError, match="pretrained: false"):
        fieldsense.train(dataset, tmp_path / "model", config={"network": {"encoder": "mobilenetv2_050"}})
    assert not list(tmp_path.iterdir())


def test_nothing_but_a_model_is_replaced_and_only_by_force(trained, dataset):
    with pytest.raises(InputError, match="--force"):
        fieldsense.train(dataset, trained)
    with pytest.raises(InputError, match="is not a model"):
        fieldsense.train(dataset, dataset, force=True)


def test_a_model_is_replaced_whole_or_not_at_all(trained, tmp_path):
    out = shutil.copytree(trained, tmp_path / "model")
    (out / "notes.txt").write_text("mine")

    def rebuild(fail):
        with building(out, force=True) as folder:
            (folder / "model.json").write_text("{}")
            if fail:
                raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        rebuild(fail=True)
    assert read_manifest(out) == read_manifest(trained)
    rebuild(fail=False)
    assert json.loads((out / "model.json").read_text()) == {}
    assert (out / "notes.txt").read_text() == "mine"
    assert list(tmp_path.iterdir()) == [out]


def test_the_current_folder_is_not_replaced(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="a folder in it"):
        fieldsense.train(dataset, ".")


def test_a_budget_that_skips_a_stage_gives_no_model(dataset, tmp_path):
    config = {"pretrained": False, "batch_size": 2, "network": {"encoder": "mobilenetv3_small_050"}}
    with pytest.raises(InputError, match="no step for the stage"):
        fieldsense.train(dataset, tmp_path / "model", model="ssma", steps=1, config=config)
    assert not (tmp_path / "model").exists()


def test_fine_tuning_keeps_a_span_only_while_the_frames_fit_it(trained, dataset, tmp_path):
    data = shutil.copytree(dataset, tmp_path / "data")
    text, learnt = (data / "dataset.yaml").read_text(), read_manifest(trained).sensors[1].span
    spans = []
    for scale in "0.00095", "0.003":
        (data / "dataset.yaml").write_text(text.replace("0.001", scale))
        spans.append(task(data, {}, start=trained).manifest.sensors[1].span)
    assert spans[0] == learnt
    assert spans[1] == pytest.approx([3 * end for end in learnt], rel=0.01)


def test_weights_come_from_a_folder_and_only_the_colour_stem_stays_as_it_was(dataset, tmp_path):
    name = QUICK["network"]["encoder"]
    stored = timm.create_model(name).state_dict()
    save_file(stored, tmp_path / f"{name}.safetensors")
    made = task(dataset, QUICK | {"pretrained": True, "weights": tmp_path})
    fit(made.stages(), tmp_path, 2)
    rgb, depth = (stream.encoder.state_dict() for stream in made.network.streams)
    assert torch.equal(rgb["conv_stem.weight"], stored["conv_stem.weight"])
    assert torch.equal(rgb["bn1.running_mean"], stored["bn1.running_mean"])
    assert not torch.equal(rgb["blocks.4.0.conv_pw.weight"], stored["blocks.4.0.conv_pw.weight"])
    assert not torch.equal(depth["conv_stem.weight"], stored["conv_stem.weight"])
    torch.testing.assert_close(depth["conv_stem.weight"], stored["conv_stem.weight"], atol=0.01, rtol=0)
