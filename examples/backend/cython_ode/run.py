"""A network as the unknown force in an ODE, called from Cython. Build with setup.py first."""

import numpy as np
import pendulum
from scipy.integrate import solve_ivp

import fastbp

X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
net = fastbp.Network([2, 10, 1])
fastbp.train(net, X, -np.sin(X[:, 0]) - 0.2 * X[:, 1], max_iter=100)

learnt, _ = pendulum.integrate(net, angle=1.5, speed=0.0, duration=10.0, n_steps=10_000)
exact = solve_ivp(lambda t, x: [x[1], -np.sin(x[0]) - 0.2 * x[1]], (0, 10), [1.5, 0], rtol=1e-8)
print(f"Angle after 10 s: {learnt:.5f} with the network, {exact.y[0, -1]:.5f} with the true force.")
