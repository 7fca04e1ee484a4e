"""scikit-learn's models for tables, on standardised data, as a careful user would set them up."""

from typing import Any

import numpy as np
from sklearn import ensemble, gaussian_process, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

MODELS = ["mlp", "mlp-grid", "boosting", "gp"]
GRID = {"hidden_layer_sizes": [(50,), (64, 64)], "alpha": [1e-4, 1e-2, 1.0]}
#: An exact Gaussian process costs the rows cubed, so it gets only the first of them.
GP_ROWS = 1000
#: scikit-learn advises L-BFGS for small sets, and Adam from thousands of rows.
LBFGS_ROWS = 2000


class _OnFirstRows:
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any) -> Any:
        """Return the estimator, fitted."""
        return self.estimator.fit(X[:GP_ROWS], y[:GP_ROWS])


def build(name: str, task: str, n_rows: int, n_inputs: int) -> Any:
    """Return the unfitted model `name`, one of `MODELS`."""
    regression = task == "regression"
    kind = "Regressor" if regression else "Classifier"
    if name == "boosting":
        return getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)
    if name == "gp" and regression:
        kernel = ConstantKernel() * RBF(np.ones(n_inputs)) + WhiteKernel(0.1, (1e-10, 10))
        model = gaussian_process.GaussianProcessRegressor(kernel)
    elif name == "gp":
        model = gaussian_process.GaussianProcessClassifier(ConstantKernel() * RBF(n_inputs**0.5))
    else:
        model = getattr(neural_network, f"MLP{kind}")(random_state=0)
    if name == "mlp-grid":
        model.set_params(solver="lbfgs" if n_rows < LBFGS_ROWS else "adam", max_iter=500)
        model = GridSearchCV(model, GRID, cv=KFold(3, shuffle=True, random_state=0), n_jobs=-1)
    model = make_pipeline(StandardScaler(), model)
    if regression:
        model = TransformedTargetRegressor(model, transformer=StandardScaler())
    return _OnFirstRows(model) if name == "gp" else model
