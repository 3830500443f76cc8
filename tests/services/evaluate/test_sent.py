import io

import numpy as np
import pytest
from sklearn import metrics

from tests.helpers import ok, post, refusal

TARGET, YES = ["no", "yes", "no", "yes", "no", "no"], [0.1, 0.8, 0.4, 0.35, 0.35, 0.7]
BOTH = [[1 - share, share] for share in YES]
FILE = "churn,p,probability_yes,probability_no\n" + "".join(
    f"{name},{share},{share},{1 - share}\n" for name, share in zip(TARGET, YES, strict=True)
)
RIGHT = {
    "accuracy": 4 / 6,
    "roc_auc": metrics.roc_auc_score(TARGET, YES),
    "average_precision": metrics.average_precision_score(TARGET, YES, pos_label="yes"),
    "log_loss": metrics.log_loss(TARGET, YES),
}


def assert_right(reply):
    assert {name: reply["scores"][name] for name in RIGHT} == pytest.approx(RIGHT)
    assert reply["positive_class"] == "yes"


@pytest.mark.parametrize(
    "sent",
    [
        YES,
        BOTH,
        [{"yes": yes, "no": no} for no, yes in BOTH],
        [{".pred_yes": yes, ".pred_no": no} for no, yes in BOTH],
        {"columns": ["probability_yes", "probability_no"], "data": [row[::-1] for row in BOTH]},
    ],
)
def test_each_json_form_of_probabilities(client, sent):
    assert_right(post(client, "/evaluate", probabilities=sent, target=TARGET))


@pytest.mark.parametrize(
    "names", ["p", "probability_yes,probability_no", ["probability_no", "probability_yes"]]
)
def test_columns_of_a_file(client, names):
    fields = {"target": "churn", "probabilities": names}
    assert_right(ok(client.post("/evaluate", data=fields, files={"data": ("a.csv", FILE)})))


@pytest.mark.parametrize("array", [YES, BOTH])
def test_a_file_of_probabilities(client, array):
    np.save(file := io.BytesIO(), np.array(array))
    files = {"probabilities": ("p.npy", file.getvalue())}
    assert_right(ok(client.post("/evaluate", data={"target": TARGET}, files=files)))


def test_other_headings_are_taken_in_order_with_a_note(client):
    sent = [{"stays": no, "leaves": yes} for no, yes in BOTH]
    reply = post(client, "/evaluate", probabilities=sent, target=[int(t == "yes") for t in TARGET])
    assert reply["scores"]["roc_auc"] == RIGHT["roc_auc"]
    assert "0, 1, in that order" in reply["notes"][0]


def test_a_dataset_of_probabilities(client):
    stored = post(client, "/datasets", data=BOTH)["dataset_id"]
    assert_right(post(client, "/evaluate", probabilities=stored, target=TARGET))


@pytest.mark.parametrize(("classes", "named"), [("ab", "a"), ((0, 1), "0"), ((False, True), False)])
def test_the_positive_class_may_be_the_first(client, classes, named):
    target = [classes[name == "no"] for name in TARGET]
    reply = post(client, "/evaluate", probabilities=YES, target=target, positive_class=named)
    assert {name: reply["scores"][name] for name in RIGHT} == pytest.approx(RIGHT)


def test_predictions_beside_probabilities_may_have_their_own_threshold_and_classes(client):
    predictions = ["no", "yes", "yes", "yes", "yes", "maybe"]
    reply = post(client, "/evaluate", probabilities=YES, predictions=predictions, target=TARGET)
    assert reply["scores"]["accuracy"] == 0.5
    assert reply["scores"]["log_loss"] == pytest.approx(RIGHT["log_loss"])
    assert reply["per_class"][0]["roc_auc"] is None
    assert reply["per_class"][2] == pytest.approx(
        {"class": "yes", "support": 2, "precision": 0.5, "recall": 1, "f1": 2 / 3}
        | {name: RIGHT[name] for name in ("roc_auc", "average_precision")}
    )


def test_a_class_that_no_row_has(client):
    shares = [[0.2, 0.7, 0.1], [0.1, 0.3, 0.6], [0.6, 0.1, 0.3]]
    reply = post(client, "/evaluate", probabilities=shares, target=[1, 2, 2])
    assert reply["classes"] == [0, 1, 2]
    right = metrics.log_loss([1, 2, 2], shares, labels=[0, 1, 2])
    assert (reply["scores"]["log_loss"], reply["scores"]["roc_auc"]) == (pytest.approx(right), 1)


def test_one_class_has_no_ranking(client):
    reply = post(client, "/evaluate", probabilities=[{"a": 0.5, "b": 0.5}], target=["a"])
    assert reply["scores"]["roc_auc"] is reply["baseline"]["average_precision"] is None
    assert "every row or none" in reply["notes"][-1]


def test_blank_rows_are_dropped_together(client):
    fields = {"probabilities": [None, *YES, 0.5], "target": ["no", *TARGET, None]}
    assert_right(post(client, "/evaluate", missing="drop", **fields))


@pytest.mark.parametrize(
    ("predictions", "target", "said"),
    [
        (["a"] * 50, ["a"] * 40 + ["b"] * 10, '0.800, no better than always predicting "a"'),
        (["a"] * 49 + ["b"], ["a"] * 40 + ["b"] * 10, "0.820, within chance of"),
        (["a"] * 92 + ["b"] * 8, ["a"] * 80 + ["b"] * 20, 'find 8 of the 20 rows of class "b"'),
        (["a"] * 28 + ["b"] * 22, ["a"] * 40 + ["b"] * 10, "`balanced_accuracy`: 0.850"),
        ([2.5, 1.5, 0.5], [0.5, 1.5, 2.5], "no better than always predicting the mean"),
    ],
)
def test_a_score_that_means_little_has_a_note(client, predictions, target, said):
    assert said in post(client, "/evaluate", predictions=predictions, target=target)["notes"][0]


def test_good_predictions_have_a_baseline_and_no_note(client):
    target = ["a"] * 30 + ["b"] * 20
    reply = post(client, "/evaluate", predictions=["b", *target[1:]], target=target)
    assert (reply["baseline"]["prediction"], reply["baseline"]["accuracy"]) == ("a", 0.6)
    assert reply["notes"] == []


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"probabilities": [0.1, 80]}, "Row 1 has 80"),
        ({"probabilities": [0.1, "high"]}, 'Row 1 has "high"'),
        ({"probabilities": [0.1, None], "missing": "error"}, "row 1"),
        ({"probabilities": [0.1]}, "1 value"),
        ({"probabilities": []}, "no rows"),
        ({"probabilities": [[0.5, 0.5], [0.5, 0.2]]}, "add up to 0.7"),
        ({"probabilities": [[0.5, 0.5, 0]] * 2}, "3 columns"),
        ({"probabilities": [0.1] * 3, "target": list("abc")}, "1 column"),
        ({"probabilities": [0.1] * 2, "target": list("aa")}, "for two classes"),
        ({"probabilities": "p"}, "send `data`"),
        ({"probabilities": [0.1, 0.2], "positive_class": "c"}, '"a", "b"'),
        ({"probabilities": [0.1, 0.2], "task": "regression"}, "for classes"),
        ({"probabilities": [0.1, 0.2], "cv": 2}, "not both"),
        ({"predictions": ["a", "b"], "positive_class": "a"}, "no effect"),
        ({"predictions": ["a", "b"], "groups": [1, 2]}, "no effect"),
    ],
)
def test_refusals_name_the_cause(client, fields, said):
    assert said in refusal(client, "/evaluate", **{"target": ["a", "b"], **fields})
