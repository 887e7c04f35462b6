"""Writes the boosted trees beside this file. Needs xgboost, lightgbm and onnxmltools."""

from pathlib import Path

import lightgbm
import numpy as np
import onnx
import onnxmltools
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType

HERE = Path(__file__).parent
random = np.random.default_rng(0)
# A category, an amount of money, and a rate in steps, so that fresh rows meet thresholds exactly.
x = np.c_[
    random.integers(0, 6, 240), random.lognormal(11, 0.4, 240), random.integers(0, 40, 240) / 400
].astype(np.float32)
score = np.isin(x[:, 0], [1, 4]) + x[:, 1] / 1e5 + 9 * x[:, 2]
for task, y in {
    "two": 1 * (score > 1.4),
    "three": np.digitize(score, [1.1, 1.7]),
    "regression": score,
}.items():
    kind = "Regressor" if task == "regression" else "Classifier"
    boosted = getattr(xgboost, f"XGB{kind}")(n_estimators=4, max_depth=4).fit(x[40:], y[40:])
    light = getattr(lightgbm, f"LGBM{kind}")(n_estimators=4, verbose=-1, min_data_per_group=5)
    light.fit(x[40:], y[40:], categorical_feature=[0])
    for library, model in {"xgboost": boosted, "lightgbm": light}.items():
        convert = getattr(onnxmltools, f"convert_{library}")
        path = HERE / f"{task}.{library}.onnx"
        onnx.save(convert(model, initial_types=[("X", FloatTensorType([None, 3]))]), path)
        expected = getattr(model, "predict_proba", model.predict)(x[:40])
        np.savez(path.with_suffix(".npz"), x=x[40:104], fresh=x[:40], expected=expected)
