"""Nielsen's rule for Levenberg-Marquardt's damping, shared by every solver."""

from typing import NamedTuple

#: The first damping, as a share of the largest diagonal entry of the curvature.
FIRST = 1e-2
#: The damping's range, as such shares. Above it the curvature is lost in rounding. It reaches far
#: down for unscaled networks, whose curvatures differ by more than float64's digits.
SMALLEST, LARGEST = 1e-24, 1e16


class Damping(NamedTuple):
    value: float
    growth: float = 2.0

    def accepted(self, gain_ratio: float) -> "Damping":
        """The gain ratio is the decrease that a step gave, over the decrease that was predicted."""
        return Damping(self.value * max(1 / 3, 1 - (2 * min(gain_ratio, 1.0) - 1) ** 3))

    def rejected(self) -> "Damping":
        return Damping(self.value * self.growth, self.growth * 2)
