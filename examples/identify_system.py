"""Identify a heater with a saturating valve and a long pipe, then control it through the model.

    python examples/identify_system.py

Prints the free-run errors and writes simulation.png.
"""

import numpy as np
from numpy.typing import NDArray

import fastbp
from fastbp.dynamics import Stepper

Array = NDArray[np.float64]
DEAD_TIME = 12
NOISE = 0.3


def temperatures(valve: Array) -> Array:
    """The true system, which starts at rest."""
    result, pipe = np.full(len(valve), 20.0), 0.0
    for t in range(DEAD_TIME, len(valve)):
        pipe += 0.3 * (np.tanh(2 * valve[t - DEAD_TIME]) - pipe)
        result[t] = result[t - 1] + 0.1 * (20 + 40 * pipe - result[t - 1])
    return result


def experiment(n_rows: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Random steps of the valve, and noisy measurements."""
    valve = random.random(n_rows)[np.cumsum(random.random(n_rows) < 0.05)]
    return valve, temperatures(valve) + NOISE * random.standard_normal(n_rows)


def setting_for(target: float, stepper: Stepper) -> float:
    """The valve setting whose forecast ends nearest to the target."""

    def miss(setting: float) -> float:
        forecast = stepper.copy()
        return abs([forecast.step(setting)[0] for _ in range(60)][-1] - target)

    return min(np.linspace(0, 1, 201), key=miss)


def main() -> None:
    random = np.random.default_rng(0)
    u, y = experiment(1500, random)
    u_test, y_test = experiment(600, random)

    model = fastbp.identify(u, y, feedthrough=False)
    one_step = fastbp.NARX(1, 1, input_lags=model.input_lags, output_lags=model.output_lags)
    fastbp.train(one_step, u, y, horizon=1, max_iter=100)
    print(model)
    for name, each in (("identify", model), ("trained one step ahead", one_step)):
        errors = each.simulate(u_test, y_test[:50])[50:, 0] - y_test[50:]
        print(f"{name}: free-run RMSE {np.sqrt(np.mean(errors**2)):.3f}, noise {NOISE}")

    setting = setting_for(45.0, model.stepper(u_test, y_test))
    reached = temperatures(np.full(200, setting))[-1]
    print(f"For 45 degrees the model opens the valve to {setting:.3f}, which gives {reached:.1f}.")
    fastbp.plot.simulation(model, u_test, y_test)[0, 0].figure.savefig("simulation.png")


if __name__ == "__main__":
    main()
