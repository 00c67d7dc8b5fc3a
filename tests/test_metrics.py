import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchmetrics.functional import classification as oracle

from fieldsense.metrics.evaluation import Evaluation
from fieldsense.metrics.segmentation import Scores, calibration_error, confusion

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
pixel_pairs = st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 3, 255])] * 2), max_size=80)


def count(pairs, classes=4):
    labels, predicted = np.array(pairs, np.uint8).reshape(-1, 2).T
    return confusion(labels, predicted, classes)


@pytest.mark.parametrize("classes", [3, 40, 255])
def test_scores_agree_with_torchmetrics(classes):
    rng = np.random.default_rng(0)
    labels, guesses = rng.integers(0, classes, (2, 90, 120), np.uint8)
    predicted = np.where(rng.random(labels.shape) < 0.6, labels, guesses)
    labels[:9] = 255
    scores = Scores(confusion(labels, predicted, classes))

    def expected(metric, average):
        tensors = torch.from_numpy(predicted).long(), torch.from_numpy(labels).long()
        return pytest.approx(metric(*tensors, classes, average=average, ignore_index=255).numpy(), abs=1e-6)

    for metric, each, mean in [
        (oracle.multiclass_jaccard_index, scores.iou, scores.miou),
        (oracle.multiclass_precision, scores.precision, scores.mean_precision),
        (oracle.multiclass_recall, scores.recall, scores.mean_recall),
        (oracle.multiclass_recall, 1 - scores.fnr, 1 - scores.mean_fnr),
        (oracle.multiclass_specificity, 1 - scores.fpr, 1 - scores.mean_fpr),
    ]:
        assert each == expected(metric, "none")
        assert mean == expected(metric, "macro")
    assert scores.global_iou == expected(oracle.multiclass_jaccard_index, "micro")
    assert scores.accuracy == expected(oracle.multiclass_accuracy, "micro")


@seeded
@given(pixel_pairs)
def test_confusion_counts_every_labelled_pixel_once(pairs):
    expected = [[pairs.count((true, guess)) for guess in (0, 1, 2, 3, 255)] for true in range(4)]
    assert count(pairs).dtype == np.int64
    assert count(pairs).tolist() == expected


@seeded
@given(pixel_pairs)
def test_iou_is_bounded_by_precision_and_recall(pairs):
    scores = Scores(count([(0, 0), *pairs]))
    assert 0 < scores.miou <= min(scores.mean_precision, scores.mean_recall) <= 1
    assert scores.global_iou <= scores.accuracy


def test_unknown_is_a_miss_but_no_false_alarm():
    scores = Scores(count([(0, 0), (0, 255), (1, 255), (255, 0)], 2))
    assert scores.iou.tolist() == [0.5, 0]
    assert scores.precision.tolist() == [1, 0]
    assert scores.accuracy == pytest.approx(1 / 3)


def test_an_absent_class_is_out_of_the_means_even_if_predicted():
    scores = Scores(count([(0, 0), (0, 2), (1, 1)]))
    assert scores.absent == (2, 3)
    assert np.isnan(scores.iou[2:]).all()
    assert scores.miou == 0.75
    assert scores.global_iou == 0.5


def test_faulty_input_is_refused():
    for pair in (4, 0), (0, 4):
        with pytest.raises(ValueError, match="value 4"):
            count([pair])
    with pytest.raises(ValueError, match="shape"):
        confusion(np.zeros((2, 3), np.uint8), np.zeros((3, 2), np.uint8), 2)
    with pytest.raises(ValueError, match="shape"):
        Scores(np.eye(3, dtype=int))


def test_calibration_error_summed_over_frames_agrees_with_torchmetrics():
    rng = np.random.default_rng(0)
    confidence = rng.random((4, 30, 40), np.float32)
    correct = rng.random(confidence.shape) < 0.3 + 0.4 * confidence
    expected = oracle.binary_calibration_error(torch.from_numpy(confidence), torch.from_numpy(correct).long())
    assert float(sum(map(calibration_error, confidence, correct))) == pytest.approx(expected.item(), abs=1e-5)


def test_calibration_error_at_the_extremes():
    assert float(calibration_error(np.array([0.0, 1.0]), np.array([False, True]))) == 0
    assert np.isnan(float(calibration_error(np.empty(0), np.empty(0, bool))))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("pairs", "miou"), [([(0, 0), (0, 1)], 0.5), ([(255, 0)], None)])
def test_json_has_null_for_undefined_scores(pairs, miou):
    evaluation = Evaluation(
        model="model",
        dataset="forest",
        split="test",
        frames=1,
        engine="openvino",
        synthetic=False,
        classes=("trail", "grass"),
        colors=((0, 0, 0), (0, 255, 0)),
        scores=Scores(count(pairs, 2)),
        subsets={("rgb", "depth"): np.float32(0.25)},
        degradations={("fog", "rgb"): (0.5, 0.25, np.nan)},
    )
    result = json.loads(json.dumps(evaluation.as_dict(), allow_nan=False))
    assert result["miou"] == result["classes"]["trail"]["iou"] == miou
    assert "grass" in result["absent"]
    assert result["subsets"] == [{"sensors": ["rgb", "depth"], "miou": 0.25}]
    assert result["degradations"] == [{"degradation": "fog", "sensor": "rgb", "miou": [0.5, 0.25, None]}]
