"""Fit noisy measurements with one call, and draw how sure the model is."""

import matplotlib.pyplot as plt
import numpy as np

import fastbp

random = np.random.default_rng(0)
x = np.concatenate([random.uniform(0, 5.5, 260), random.uniform(7, 10, 140)])
y = np.sin(1.5 * x) + 0.15 * x + (0.04 + 0.035 * x) * random.standard_normal(len(x))

model = fastbp.fit(x, y)
print(model)

grid = np.linspace(-0.5, 11, 500)
figure, ax = plt.subplots(figsize=(7.5, 2.8), layout="constrained")
ax.plot(x, y, ".", color="0.35", markersize=3, label="data")
ax.plot(grid, model.predict(grid), label="predict")
ax.fill_between(grid, *model.predict_interval(grid), alpha=0.25, label="predict_interval")
outside = model.extrapolates(grid)
across = ax.get_xaxis_transform()
ax.fill_between(grid, 0, 1, outside, color="0.92", transform=across, zorder=0, label="extrapolates")
ax.set(xlabel="x", ylabel="y", xlim=grid[[0, -1]], ylim=(-1.2, 3.6), title="fastbp.fit(x, y)")
ax.legend(loc="upper left", ncols=4, fontsize="small")
figure.savefig("fit.png", dpi=100)
