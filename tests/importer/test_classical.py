"""Classical models as their converters write them, against their own libraries on held-out rows."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from integer_model import Model
from round_trip import assert_columns_close, import_model, infer, prove

EXPORTED = Path(__file__).parent / "exported"
SEED = {"random_state": 0}


def split(load):
    x, y = load(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(x))[:170]
    return x[order[24:]].astype(np.float32), y[order[24:]], x[order[:24]].astype(np.float32)


def scaled(estimator):
    return make_pipeline(preprocessing.StandardScaler(), estimator)


def exported(estimator, x, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return to_onnx(estimator.fit(x, y), x[:1])


def imported(tessera, model, x, fresh):
    summary = import_model(tessera.directory, model, {"X": x})
    found = prove(tessera, {"X": fresh})
    return [found[output["name"]] for output in summary["outputs"]]


def perceptron():
    return MLPClassifier((5,), max_iter=15, **SEED)


CLASSIFIERS = {
    "logistic regression": lambda: linear_model.LogisticRegression(),
    "normaliser": lambda: scaled(
        make_pipeline(preprocessing.Normalizer(), linear_model.LogisticRegression())
    ),
    "rbf machine": lambda: scaled(svm.SVC(probability=True, **SEED)),
    "polynomial machine": lambda: scaled(svm.SVC(kernel="poly")),
    "forest": lambda: scaled(ensemble.RandomForestClassifier(4, **SEED)),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=4, **SEED),
    "bagged perceptrons": lambda: scaled(ensemble.BaggingClassifier(perceptron(), 3, **SEED)),
    "vote": lambda: scaled(
        ensemble.VotingClassifier(
            [("a", DecisionTreeClassifier(max_depth=1, **SEED)), ("b", perceptron())],
            voting="soft",
            flatten_transform=False,
        )
    ),
}


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier(tessera, name, load):
    (x, y, fresh), estimator = split(load), CLASSIFIERS[name]()
    labels, chances = imported(tessera, exported(estimator, x, 5 * y - 3), x, fresh)
    np.testing.assert_array_equal(labels, estimator.predict(fresh))
    if hasattr(estimator, "predict_proba"):
        np.testing.assert_allclose(chances, estimator.predict_proba(fresh), atol=2e-3)


@pytest.mark.parametrize(
    ("estimator", "targets"),
    [(linear_model.Ridge(), 2), (ensemble.ExtraTreesRegressor(3, **SEED), 2), (svm.SVR(C=1e7), 1)],
)
def test_regressor_of_a_price_and_a_rate(tessera, estimator, targets):
    x, y, fresh = split(load_diabetes)
    y = np.squeeze(np.c_[3000 * y, 1 / y][:, :targets])
    (found,) = imported(tessera, exported(estimator, x, y), x, fresh)
    assert_columns_close({"y": found}, {"y": estimator.predict(fresh)})


def test_categories_missing_values_and_labels_that_are_text(tessera, capsys):
    x, y, fresh = split(load_wine)
    for rows in (x, fresh):
        rows[:, 0], rows[::5, 1] = rows[:, 0] > 13, -999
    steps = [
        ("kind", preprocessing.OneHotEncoder(), [0]),
        ("gaps", SimpleImputer(missing_values=-999.0), [1, 6, 12]),
    ]
    pipeline = make_pipeline(ColumnTransformer(steps), DecisionTreeClassifier(**SEED))
    labels, _ = imported(
        tessera, exported(pipeline, x, np.array(["red", "rosé", "white"])[y]), x, fresh
    )
    np.testing.assert_array_equal(pipeline.classes_[labels], pipeline.predict(fresh))
    assert "0 for 'red', 1 for 'rosé', 2 for 'white'" in capsys.readouterr().err
    fresh[0, 0] = 2
    with pytest.raises(AssertionError, match="sample 0"):
        infer(tessera, {"X": fresh})


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("task", ["two", "three", "regression"])
def test_boosting_library(tessera, library, task):
    saved = np.load(EXPORTED / f"{task}.{library}.npz")
    found = imported(tessera, EXPORTED / f"{task}.{library}.onnx", saved["x"], saved["fresh"])
    assert_columns_close({"y": found[-1]}, {"y": saved["expected"]})
    if task != "regression":
        np.testing.assert_array_equal(found[0], saved["expected"].argmax(1))


def stumps(modes, thresholds, features=1):
    """Each tree adds its own power of two if its test holds."""
    count = len(modes)
    trees = onnx.helper.make_node(
        "TreeEnsembleRegressor", ["X"], ["y"], domain="ai.onnx.ml", n_targets=1,
        nodes_treeids=np.repeat(range(count), 3), nodes_nodeids=[0, 1, 2] * count,
        nodes_featureids=[features - 1, 0, 0] * count,
        nodes_values=[value for threshold in thresholds for value in (threshold, 0.0, 0.0)],
        nodes_modes=[word for mode in modes for word in (f"BRANCH_{mode}", "LEAF", "LEAF")],
        nodes_truenodeids=[1, 0, 0] * count, nodes_falsenodeids=[2, 0, 0] * count,
        target_treeids=range(count), target_nodeids=[1] * count, target_ids=[0] * count,
        target_weights=[2.0**i for i in range(count)],
    )  # fmt: skip
    x = onnx.helper.make_tensor_value_info("X", onnx.TensorProto.FLOAT, [None, 2])
    graph = onnx.helper.make_graph([trees], "stumps", [x], [onnx.ValueInfoProto(name="y")])
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("ai.onnx.ml", 1)])


@pytest.mark.parametrize("threshold", [0.0513, -731.25, 1e-35, -1e-35])
def test_every_kind_of_test_is_exact_at_its_threshold(tessera, threshold):
    edge = np.float32(threshold)
    near = (
        [np.nextafter(edge, -np.inf), edge, np.nextafter(edge, np.inf)] if abs(edge) > 1e-9 else []
    )
    x = np.float32([*near, 0, -999, 999])
    tests = {
        "LEQ": x <= edge,
        "LT": x < edge,
        "GTE": x >= edge,
        "GT": x > edge,
        "EQ": x == edge,
        "NEQ": x != edge,
    }
    (found,) = imported(tessera, stumps(list(tests), [threshold] * 6), np.c_[x, x], np.c_[x, x])
    np.testing.assert_array_equal(found[:, 0], 2 ** np.arange(6) @ np.array(list(tests.values())))


def test_features_thresholds_and_tests_stay_out_of_the_public_graph(tmp_path):
    models, x = [], np.random.default_rng(0).normal(size=(32, 2))
    for forest in (stumps(["LEQ", "GT"], [0.31, -0.2]), stumps(["LT", "LEQ"], [0.5, 0.0], 2)):
        assert import_model(tmp_path, forest, {"X": x})["public_numbers"] == []
        models.append(Model.read(tmp_path / "net.h5"))
    assert models[0].text == models[1].text
    for line in models[0].of_kind("constant"):
        np.testing.assert_array_equal(*(model.stored[line.name] for model in models))
