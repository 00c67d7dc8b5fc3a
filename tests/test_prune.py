import shutil

import numpy as np
import pytest
import torch
from test_train import task as training
from test_train_fusion import store
from tiny import QUICK, make_dataset, on_one_engine

import fieldsense
from benchmarks import pruning
from fieldsense.errors import InputError
from fieldsense.runtime.folder import read_history, read_manifest
from fieldsense.training import loop
from fieldsense.training.export import export
from fieldsense.training.job import Request
from fieldsense.training.machine import Machine
from fieldsense.training.operations import operations
from fieldsense.training.pruning.task import PruningTask
from fieldsense.training.segmentation.config import SegmentationConfig
from fieldsense.training.transfer import load_network
from fieldsense.workflows.prune import prune

CPU = Machine("cpu", "32-true", 0)
CONFIG = {key: QUICK[key] for key in ("device", "batch_size")}


@pytest.fixture(scope="module")
def pruned(trained, dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pruned")
    data = shutil.copytree(dataset, folder / "data")
    for path in (data / "test").glob("*/*"):
        path.write_bytes(b"not an image")
    on_one_engine(prune, trained, data, folder / "model", remove=0.25, rounds=2, steps=24, config=CONFIG)
    return folder / "model"


def task(model, dataset, remove=0.1, method="taylor"):
    nothing = dict.fromkeys(["model", "sensors", "minutes", "steps", "size"])
    config = SegmentationConfig.read(CONFIG | {"batch_size": 2})
    request = Request(dataset=dataset, out=dataset, seed=0, start=model, config=config, **nothing)
    return PruningTask(request, CPU, remove, method, rounds=1)


def fit(stages, checkpoint):
    loop.Run(stages, CPU, checkpoint, steps=4, minutes=None, seed=0).fit()


def test_the_result_is_a_smaller_model_that_answers_as_well(pruned, trained, dataset):
    manifest, network = read_manifest(pruned), load_network(pruned)
    before, after, size = manifest.pruning.before, manifest.pruning.after, manifest.pruning.size
    assert before.operations == operations(load_network(trained), size)
    assert 0.65 < after.operations / before.operations <= 0.75
    assert after.operations == operations(network, size)
    assert after.parameters == sum(weight.numel() for weight in network.parameters()) < before.parameters
    for name in "weights.safetensors", "graph.onnx":
        assert (pruned / name).stat().st_size < (trained / name).stat().st_size
    assert fieldsense.evaluate(pruned, dataset, degradations=False).miou > before.miou - 0.08
    assert [*dict.fromkeys(row["stage"] for row in read_history(pruned))] == ["ranking", "round 1", "round 2"]
    assert manifest.training.command.startswith("fieldsense prune")
    assert manifest.training.steps == 24


def test_a_pruned_model_takes_new_classes(pruned):
    old, new = load_network(pruned), load_network(pruned, ["box", "cow", "ground", "sky"])
    x = torch.randn(1, 3, 32, 32)
    torch.testing.assert_close(new(x, x)[:, [3, 2, 0]], old(x, x))


def test_a_pruned_model_is_pruned_again_and_resumes_exactly_after_a_cut(
    pruned, dataset, tmp_path, monkeypatch
):
    whole, broken, resumed = (task(pruned, dataset, method="thesis") for _ in range(3))
    fit(whole.stages(), tmp_path / "whole.checkpoint")
    size = read_manifest(pruned).pruning.size
    assert operations(whole.network, size) <= 0.9 * operations(load_network(pruned), size)

    whole.manifest = whole.manifest.model_copy(update={"pruning": read_manifest(pruned).pruning})
    stored = load_network(store(whole, tmp_path / "stored"))
    torch.testing.assert_close(stored.state_dict(), whole.network.state_dict(), rtol=0, atol=0)
    module, examples, outputs = whole.exported()
    export(module, examples[:1], outputs, tmp_path)  # raises if the graph differs

    def save_and_stop(run, optimizer, save=loop.Run.save):
        save(run, optimizer)
        if run.pace.steps_taken == 3:
            raise ConnectionAbortedError

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SAVE_EVERY_S", 0)
        patch.setattr(loop.Run, "save", save_and_stop)
        with pytest.raises(ConnectionAbortedError):
            fit(broken.stages(), tmp_path / "broken.checkpoint")
    fit(resumed.stages(), tmp_path / "broken.checkpoint")
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)


def test_a_fusion_is_pruned_with_each_expert_still_answering_alone(dataset, tmp_path, monkeypatch):
    for name in "Graph", "choose", "Segmenter", "Examiner":  # only the closing comparison needs the graphs
        monkeypatch.setattr(f"fieldsense.training.pruning.task.{name}", lambda *_, **__: None)
    config = {"pretrained": False, "network": {"expert": "adapnet", "encoder": "test_resnet"}}
    start = store(training(dataset, config, model="lfc"), tmp_path / "start")
    fusion = task(start, dataset, 0.2)
    fit(fusion.stages(), tmp_path / "run.checkpoint")
    before, after = load_network(start), fusion.network
    assert operations(after, (96, 64)) <= 0.8 * operations(before, (96, 64))
    x = torch.randn(1, 3, 64, 96)
    assert after(None, x).shape == after(x, x).shape == (1, 3, 64, 96)


def test_the_baseline_meets_its_target_too(trained, dataset, tmp_path):
    baseline = task(trained, dataset, 0.2, "l1")
    fit(baseline.stages(), tmp_path / "run.checkpoint")
    shares = np.divide(*(operations(net, (96, 64)) for net in (baseline.network, load_network(trained))))
    assert 0.7 < shares <= 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"remove": 40}, "between 0 and 1"),
        ({"remove": float("nan")}, "between 0 and 1"),
        ({"remove": 0.99}, r"at most \d+% of its operations"),
        ({"method": "tailor"}, "taylor"),
        ({"rounds": 0}, "--rounds"),
        ({"steps": 5}, "Raise --steps"),
        ({"steps": 50, "minutes": 1}, "not both"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(trained, dataset, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        prune(trained, dataset, tmp_path / "out", config=CONFIG, **options)
    assert not list(tmp_path.iterdir())


def test_the_wrong_folders_are_refused(trained, dataset, tmp_path):
    with pytest.raises(InputError, match="--force"):
        prune(trained, dataset, trained)
    with pytest.raises(InputError, match="is not a model"):
        prune(dataset, trained, tmp_path / "out")
    other = make_dataset(tmp_path / "other")
    description = other / "dataset.yaml"
    description.write_text(description.read_text().replace("box", "crate"))
    with pytest.raises(InputError, match="differ in their classes"):
        prune(trained, other, tmp_path / "out", config=CONFIG)


def test_the_benchmark_keeps_finished_models_and_prints_each(pruned, trained, dataset, tmp_path, capsys):
    (tmp_path / "taylor-0.25-24steps").symlink_to(pruned)
    (tmp_path / "unpruned-24steps").symlink_to(trained)
    words = f"--out {tmp_path} --remove 0.25 --steps 24 --size 96x64".split()
    pruning.measure(pruning.parse([str(trained), str(dataset), *words]))
    start, ours, control = capsys.readouterr().out.splitlines()
    assert f"{read_manifest(pruned).parameters / 1e6:.2f} M" in ours
    assert start.partition(":")[2] == control.partition(":")[2]
