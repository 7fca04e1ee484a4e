from collections.abc import Sequence
from typing import final

from .engine import Engine

@final
class Interface:
    def __new__(cls, engines: Sequence[Engine], is_network: bool) -> Interface: ...
    @property
    def fields(self) -> dict[str, int]: ...
    def capsule(self, model: object) -> object: ...
