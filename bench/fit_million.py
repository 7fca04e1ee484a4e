"""`fit` on a million noisy rows of Friedman's function, beside histogram boosting.

python -m bench.fit_million
"""

from time import perf_counter

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor

import fastbp


def main() -> None:
    """Print each model's time, and its RMSE against the noise-free function."""
    X, y = make_friedman1(1_000_000, noise=1.0, random_state=0)
    unseen, true = make_friedman1(20_000, noise=0.0, random_state=1)
    for name, fit in (("boosting", HistGradientBoostingRegressor().fit), ("fastbp", fastbp.fit)):
        start = perf_counter()
        model = fit(X, y)
        seconds = perf_counter() - start
        error = np.sqrt(np.mean((model.predict(unseen) - true) ** 2))
        print(f"{name}: RMSE {error:.3g} in {seconds:.3g} s", flush=True)
    print(model)


if __name__ == "__main__":
    main()
