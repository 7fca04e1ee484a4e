"""A network as the unknown force in an ODE, called from Numba.

A pendulum's acceleration is learnt from samples. SciPy's stiff solver then integrates it, with a
compiled right-hand side and its Jacobian.
"""

import numba
import numpy as np
from scipy.integrate import solve_ivp

import fastbp


def acceleration(angle: np.ndarray, speed: np.ndarray) -> np.ndarray:
    return -np.sin(angle) - 0.2 * speed


X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
net = fastbp.Network([2, 10, 1])
fastbp.train(net, X, acceleration(*X.T), max_iter=100)

# Numba freezes these three into the code, so the handle or the network must outlive that code.
handle = net.ctypes
state, predict, jacobian = handle.state, handle.predict, handle.jacobian


@numba.njit(nogil=True)
def rate(t: float, x: np.ndarray) -> np.ndarray:
    out = np.empty(2)
    out[0] = x[1]
    if predict(state, np.ascontiguousarray(x).ctypes, out[1:].ctypes) != 0:
        raise ValueError("The state is not finite.")
    return out


@numba.njit(nogil=True)
def rate_jacobian(t: float, x: np.ndarray) -> np.ndarray:
    out = np.array([[0.0, 1.0], [0.0, 0.0]])
    if jacobian(state, np.ascontiguousarray(x).ctypes, out[1].ctypes) != 0:
        raise ValueError("The state is not finite.")
    return out


settings = {"t_span": (0, 10), "y0": [1.5, 0.0], "method": "Radau", "rtol": 1e-8, "atol": 1e-8}
learnt = solve_ivp(rate, jac=rate_jacobian, **settings).y[0, -1]
true = solve_ivp(lambda t, x: [x[1], acceleration(*x)], **settings).y[0, -1]
print(f"Angle after 10 s: {learnt:.5f} with the network, {true:.5f} with the true force.")
