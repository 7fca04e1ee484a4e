"""Two facts behind `fastbp.fit`: more units fit anything, and a single start can get stuck."""

import matplotlib.pyplot as plt
import numpy as np

import fastbp

x, unseen = np.linspace(-1, 1, 200), np.linspace(-0.995, 0.995, 200)


def wave(x: np.ndarray) -> np.ndarray:
    return np.sin(10 * x) * np.exp(-x)


def error(units: int, seed: int) -> float:
    net = fastbp.Network([1, units, 1], seed=seed)
    fastbp.train(net, x, wave(x), max_iter=200)
    return float(np.sqrt(np.mean((net.predict(unseen)[:, 0] - wave(unseen)) ** 2)))


sizes = [1, 2, 3, 4, 6, 8, 12, 16, 24]
by_size = [min(error(units, seed) for seed in range(4)) for units in sizes]
by_start = sorted(error(6, seed) for seed in range(30))
print(f"best RMSE: {by_size[0]:.1e} with {sizes[0]} unit, {by_size[-1]:.1e} with {sizes[-1]}")
print(f"30 starts with 6 units: from {by_start[0]:.1e} to {by_start[-1]:.1e}")

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
left.semilogy(sizes, by_size, "o-")
left.set(title="Universal approximation", xlabel="hidden units", ylabel="RMSE, best of 4 starts")
right.semilogy(range(1, 31), by_start, "o")
right.set(title="Local minima", xlabel="starts with 6 units, sorted", ylabel="RMSE")
figure.savefig("units_and_restarts.png", dpi=90)
