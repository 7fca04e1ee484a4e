"""What every kind of model shares: saving, pickling and copying through one state."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeVar

from ._types import PathLike

_Self = TypeVar("_Self", bound="Model")


class Model(ABC):
    #: The name of this kind of model in files.
    _kind: ClassVar[str]

    @abstractmethod
    def __getstate__(self) -> dict[str, Any]:
        """Everything that defines the model, as JSON values and numeric arrays."""

    @abstractmethod
    def __setstate__(self, state: dict[str, Any]) -> None:
        """Become a checked copy of that model. The state may come from an untrusted file."""

    @classmethod
    def _from_state(cls: type[_Self], state: dict[str, Any]) -> _Self:
        model = cls.__new__(cls)
        model.__setstate__(state)
        return model

    def copy(self: _Self) -> _Self:
        """Return an independent copy."""
        return self._from_state(self.__getstate__())

    def save(self, path: PathLike) -> None:
        """Write the model to exactly `path`, for :func:`fastbp.load`.

        The file is an ``.npz`` with no pickle inside. If saving fails, any old file is intact.
        """
        from . import _archive

        _archive.write(path, self._kind, self.__getstate__())
