"""Simulated systems, each of which makes identification hard in its own way.

Every function takes a generator and returns (u, y) with no noise on y.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import signal

from bench.datasets import Data, Split
from bench.tasks import Array

Random = np.random.Generator


def _coloured(random: Random, n: int, cutoff: float) -> Array:
    noise = signal.lfilter(*signal.butter(6, cutoff), random.standard_normal(n))
    return noise / noise.std()


def _steps(random: Random, n: int, hold: int) -> Array:
    return random.uniform(-1.7, 1.7, n)[np.cumsum(random.random(n) < 1 / hold)]


def wiener_hammerstein(random: Random, n: int) -> tuple[Array, Array]:
    """Two third-order filters around a diode, the second with a zero in the band."""
    u = _coloured(random, n, 0.39)
    x = signal.lfilter(*signal.cheby1(3, 0.5, 0.17), u)
    bent = x - 0.6 * np.logaddexp(0, 6 * (x - 0.3)) / 6
    return u, signal.lfilter(*signal.cheby2(3, 40, 0.2), bent)


def dead_time(random: Random, n: int) -> tuple[Array, Array]:
    """A saturating valve, 23 samples of pipe and a second-order lag."""
    u = _steps(random, n, 8)
    return u, signal.lfilter([0] * 23 + [0.06, 0.04], [1, -1.5, 0.6], np.tanh(1.5 * u))


def echo(random: Random, n: int) -> tuple[Array, Array]:
    """The output returns after 30 samples."""
    u, y = _coloured(random, n, 0.5), np.zeros(n)
    for t in range(30, n):
        y[t] = 0.5 * y[t - 1] + 0.45 * np.tanh(y[t - 30]) + 0.5 * u[t - 1] + 0.1 * u[t - 2] ** 2
    return u, y


def long_response(random: Random, n: int) -> tuple[Array, Array]:
    """An irregular impulse response of 35 samples, then a saturation."""
    u, lags = random.standard_normal(n), np.arange(35)
    return u, np.tanh(signal.lfilter(0.3 * np.cos(0.07 * lags**2) * 0.96**lags, 1, u))


def hysteresis(random: Random, n: int) -> tuple[Array, Array]:
    """A Bouc-Wen oscillator, whose restoring force is a hidden state."""
    u, y = _coloured(random, n, 0.3), np.zeros(n)
    position = speed = force = 0.0
    for t in range(n):
        y[t] = position
        for _ in range(10):
            speed += 0.04 * (u[t] - 0.1 * speed - 0.5 * position - force)
            force += 0.04 * (0.5 * speed - 0.5 * abs(speed) * force + 0.2 * speed * abs(force))
            position += 0.04 * speed
    return u, y


def slow_tank(random: Random, n: int) -> tuple[Array, Array]:
    """Two draining tanks, sampled far faster than they move."""
    u, y = 1 + 0.5 * _steps(random, n, 60), np.zeros(n)
    upper = lower = 1.0
    for t in range(n):
        y[t] = lower
        upper = max(upper + 0.04 * (u[t] - upper**0.5), 0)
        lower = max(lower + 0.03 * (upper**0.5 - lower**0.5), 0)
    return u, y


def mixer(random: Random, n: int) -> tuple[Array, Array]:
    """Three inputs with delays of 1 and 12 samples and no effect, and two coupled outputs."""
    u, y = np.column_stack([_steps(random, n, 6) for _ in range(3)]), np.zeros((n, 2))
    for t in range(12, n):
        a, b = y[t - 1]
        y[t, 0] = 0.8 * a + 0.3 * u[t - 1, 0] * (1 + 0.4 * np.tanh(b))
        y[t, 1] = 1.2 * b - 0.5 * y[t - 2, 1] + 0.2 * np.sin(a) + 0.3 * u[t - 12, 1]
    return u, y


def narendra(random: Random, n: int) -> tuple[Array, Array]:
    """Example 4 of Narendra and Parthasarathy (1990), far from any linear model."""
    u, y = random.uniform(-1, 1, n), np.zeros(n)
    for t in range(3, n):
        a, b, c = y[t - 1], y[t - 2], y[t - 3]
        y[t] = (a * b * c * u[t - 2] * (c - 1) + u[t - 1]) / (1 + b * b + c * c)
    return u, y


def squarer(random: Random, n: int) -> tuple[Array, Array]:
    """The square of an input of 9 samples ago, which no linear model sees at all."""
    u = random.uniform(-1, 1, n)
    return u, signal.lfilter([0] * 9 + [0.3], [1, -0.7], u**2)


class System(NamedTuple):
    """A system, its training rows, and the noise on y as a share of y's deviation."""

    run: Callable[[Random, int], tuple[Array, Array]]
    rows: int
    noise: float


SYSTEMS = {
    "wiener-hammerstein": System(wiener_hammerstein, 20_000, 0.003),
    "dead-time": System(dead_time, 2000, 0.05),
    "echo": System(echo, 4000, 0.02),
    "long-response": System(long_response, 5000, 0.02),
    "hysteresis": System(hysteresis, 8000, 0.01),
    "slow-tank": System(slow_tank, 3000, 0.02),
    "mixer": System(mixer, 3000, 0.03),
    "noisy": System(narendra, 2000, 0.3),
    "squarer": System(squarer, 1500, 0.05),
}
TEST_ROWS = 3000
SETTLING_ROWS = 200


def simulated_split(name: str, seed: int = 0) -> Split:
    """Return two separate noisy experiments, whose clean outputs have a deviation of about 1."""
    system, random = SYSTEMS[name], np.random.default_rng(seed)
    parts, scale = [], None
    for n in (system.rows, TEST_ROWS):
        u, y = (
            part[SETTLING_ROWS:].reshape(n, -1) for part in system.run(random, n + SETTLING_ROWS)
        )
        scale = y.std(axis=0) if scale is None else scale
        parts.append(Data(u, y / scale + system.noise * random.standard_normal(y.shape)))
    return Split(parts[0], None, parts[1])
