"""Train and time `fast` beside the peer, on CPUs: python -m benchmarks.compare DATASET --out DIR"""

import argparse
import json
import logging
from functools import partial
from pathlib import Path
from typing import Any

import torch

import fieldsense
from benchmarks.peer import ENCODERS, Network, Peer, miou, train_peer
from benchmarks.speed import folder_speed, model_at, side_by_side
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.training.machine import Machine

SIZE = 768, 384
WEIGHTS = "weights.pt"


def latencies(model: Path, peer: Peer, out: Path) -> dict[str, float]:
    """Ours as `load` runs it, and the peer on every engine, on real frames at the full `SIZE`."""
    segmenter, frames = model_at(model, peer.data, SIZE)
    calls = {f"fast on {segmenter.engine}": partial(segmenter, frames)}
    for kind in "plain", "tuned":
        probe, graphs = peer.export(out / kind, SIZE, tuned=kind == "tuned")
        calls |= {f"{kind} peer on {k}": partial(g, probe.inputs, probe.outputs) for k, g in graphs.items()}
    return side_by_side(calls)


def compare(options: argparse.Namespace) -> dict[str, Any]:
    data, out, split = SegmentationData(options.dataset), options.out, options.split
    sensors = [sensor.name for sensor in data.sensors]
    failing = sensors if len(sensors) > 1 else []
    results: dict[str, Any] = {
        "dataset": data.description.name,
        "split": split,
        "from_scratch": options.from_scratch,
        "seed": options.seeds[0],
        "machine": str(Machine.choose("cpu")),
    }
    out.mkdir(parents=True, exist_ok=True)

    path = out / "results.json"
    if path.exists():  # an earlier call's figures stay, and only the missing ones are measured
        earlier = json.loads(path.read_text())
        if any(earlier[key] != value for key, value in results.items()):
            raise SystemExit(f"{path} is of other data, settings or machine. Give --out a new folder.")
        results = earlier

    def note(name: str, figures: dict[str, Any]) -> None:
        results[name] = figures
        path.write_text(json.dumps(results, indent=2))
        print(name, json.dumps(figures), flush=True)

    def ours(minutes: float, seed: int = options.seeds[0], sensor: str | None = None) -> Path:
        model = out / f"fast-{minutes:g}min-seed{seed}{f'-{sensor}' if sensor else ''}"
        if model.name not in results:
            config = {"pretrained": not options.from_scratch, "device": "cpu"}
            made = fieldsense.train(
                options.dataset, model, minutes=minutes, seed=seed, sensors=sensor, config=config
            )
            scored = fieldsense.evaluate(model, options.dataset, split=split, degradations=False)
            figures = {"steps": made.training.steps, "miou": scored.miou, "engine": scored.engine}
            figures |= {f"only {'+'.join(used)}": score for used, score in list(scored.subsets.items())[1:]}
            segmenter = fieldsense.load(model)
            for black in () if sensor else failing:
                figures[f"black {black}"] = miou(lambda frames: segmenter(frames).labels, data, split, black)
            note(model.name, figures)
        return model

    peers = {encoder: out / f"peer-{options.minutes:g}min-{encoder}" for encoder in options.peers}
    for encoder, folder in peers.items():
        if folder.name not in results:
            peer = train_peer(data, encoder, options.minutes, options.seeds[0], not options.from_scratch)
            folder.mkdir(exist_ok=True)
            torch.save(peer.network.state_dict(), folder / WEIGHTS)
            figures = {"steps": peer.steps, "miou": miou(peer, data, split)}
            figures |= {f"black {sensor}": miou(peer, data, split, sensor) for sensor in failing}
            note(folder.name, figures)
    model = ours(options.minutes)
    if peers and "ms" not in results:
        encoder = options.peers[0]
        network = Network(encoder, sum(sensor.channels for sensor in data.sensors), len(data.classes), False)
        network.load_state_dict(torch.load(peers[encoder] / WEIGHTS))
        timed = Peer(network, data)
        note("peer by engine", timed.engine_scores(peers[encoder] / "scored", split))
        note("ms", latencies(model, timed, peers[encoder]))
    if "predict" not in results:
        note("predict", folder_speed(model, data.root / split, out / "predictions"))
    if options.short:
        ours(options.short)
    for sensor in failing if options.single_sensors else ():
        ours(options.single_sensors, sensor=sensor)
    for seed in options.seeds[1:]:
        ours(options.minutes, seed)
    return results


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the folder for models and results.json")
    parser.add_argument("--minutes", type=float, default=10, help="the training time of every model")
    parser.add_argument("--split", default="test")
    parser.add_argument(
        "--peers", nargs="*", choices=ENCODERS, default=list(ENCODERS), help="the first is timed"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--short", type=float, metavar="MINUTES", help="also train ours for only this long")
    parser.add_argument(
        "--single-sensors", type=float, metavar="MINUTES", help="also train ours on each sensor alone"
    )
    parser.add_argument("--from-scratch", action="store_true", help="no ImageNet weights for any model")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fieldsense").setLevel(logging.INFO)
    compare(parse())
