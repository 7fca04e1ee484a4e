"""Nielsen's rule for Levenberg-Marquardt's damping, shared by every solver."""

from dataclasses import dataclass

#: The first damping, as a share of the largest diagonal entry of the curvature.
FIRST = 1e-2
#: Below this share the damping is lost in float64 rounding; above its inverse, the curvature is.
SMALLEST = 1e-16


@dataclass(frozen=True)
class Damping:
    value: float
    growth: float = 2.0

    def accepted(self, gain_ratio: float) -> "Damping":
        """The gain ratio is the decrease that a step gave, over the decrease that was predicted."""
        return Damping(self.value * max(1 / 3, 1 - (2 * min(gain_ratio, 1.0) - 1) ** 3))

    def rejected(self) -> "Damping":
        return Damping(self.value * self.growth, self.growth * 2)
