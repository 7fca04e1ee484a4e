"""SciPy as the optimiser, here for bounds that make a network monotonic."""

import numpy as np
from scipy.optimize import minimize

import fastbp

random = np.random.default_rng(0)
x = np.linspace(0, 4, 200)
y = x + np.sin(2 * x) / 2 + 0.1 * random.standard_normal(200)

net = fastbp.Network([1, 6, 1])
net.set_scaling(x, y)


def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
    net.weights = weights
    return net.gradient(x, y)


# The weights are each layer's W, then its b. With every W at least 0, the function never falls.
positive, free = (0, None), (None, None)
bounds = 6 * [positive] + 6 * [free] + 6 * [positive] + [free]
result = minimize(
    loss_and_gradient, np.abs(net.weights), jac=True, method="L-BFGS-B", bounds=bounds
)
net.weights = result.x

error = np.sqrt(np.mean((net.predict(x)[:, 0] - y) ** 2))
print(f"RMSE {error:.3f}, least slope {net.jacobian(x).min():.3f}")
