"""The sets of lags that are worth trying, in families that each grow from small to large."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..wiring import Lags, Tap
from .screening import Screen

#: Every lag up to the order: for systems sampled about as fast as they move.
ORDERS = (1, 2, 3, 4, 6, 9, 13, 19, 28, 40)
#: Powers of two up to these: for slow systems, whose neighbouring samples differ only by noise.
SPREADS = (4, 8, 16, 32, 64, 128, 256, 512)
#: Many input lags and two of the output: for long responses, and outputs that hide the state.
RESPONSES = (6, 12, 24, 36, 50, 75, 110, 160)
#: The best of the screen's ranking: for echoes, and inputs that each have their own lags.
TERMS = (3, 5, 8, 12, 20, 32, 64)
#: A slow response looks like a short delay, and the families soon grow past a true one.
SHORTEST_DEAD_TIME = 6


class Structure(NamedTuple):
    input_lags: Lags
    output_lags: Lags

    @property
    def n_regressors(self) -> int:
        return sum(map(len, self.input_lags + self.output_lags))

    @property
    def warmup(self) -> int:
        return max(own[-1] for own in self.input_lags + self.output_lags if own)


def _shaped(
    screen: Screen, delays: Sequence[int | None], inputs: Iterable[int], outputs: Iterable[int]
) -> Structure:
    """The same pattern of lags after each input's delay. An input with none is left out."""
    offsets = list(inputs)
    input_lags = tuple(
        () if delay is None else tuple(delay + k for k in offsets if delay + k <= screen.reach)
        for delay in delays
    )
    output_lags = tuple(lag for lag in outputs if lag <= screen.reach)
    return Structure(input_lags, (output_lags,) * screen.n_outputs)


def _of_taps(screen: Screen, taps: Iterable[Tap]) -> Structure:
    ordered = sorted(set(taps))
    return Structure(
        *(
            tuple(tuple(t.lag for t in ordered if t[:2] == (signal, c)) for c in range(count))
            for signal, count in (("u", screen.n_inputs), ("y", screen.n_outputs))
        )
    )


def families(
    screen: Screen, input_lags: Lags | None, output_lags: Lags | None
) -> list[list[Structure]]:
    """Lags that are given replace those of every structure."""
    found = [screen.dead_time(column) for column in range(screen.n_inputs)]
    immediate = [screen.first_lag] * screen.n_inputs
    delays = [
        screen.first_lag if set(found) == {None} or delay in range(SHORTEST_DEAD_TIME) else delay
        for delay in found
    ]
    powers = [[2**k for k in range(spread.bit_length())] for spread in SPREADS]
    proposed = [
        [_shaped(screen, delays, range(n + 1), range(1, n + 1)) for n in ORDERS],
        [_shaped(screen, delays, [0, *lags], lags) for lags in powers],
        [_shaped(screen, delays, range(n + 1), [1, 2]) for n in RESPONSES],
        # A regression can miss an early or a purely joint effect.
        [_shaped(screen, immediate, range(n + 1), range(1, n + 1)) for n in ORDERS],
    ]
    ranked = screen.ranked()
    core = [Tap("y", column, 1) for column in range(screen.n_outputs)]
    proposed.append([_of_taps(screen, core + ranked[:n]) for n in TERMS])

    def obeyed(structure: Structure) -> Structure:
        return Structure(
            structure.input_lags if input_lags is None else input_lags,
            structure.output_lags if output_lags is None else output_lags,
        )

    distinct = dict.fromkeys(tuple(dict.fromkeys(map(obeyed, family))) for family in proposed)
    return [kept for family in distinct if (kept := [s for s in family if s.n_regressors])]
