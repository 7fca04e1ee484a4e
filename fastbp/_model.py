"""What every kind of model shares: saving, pickling and copying through one state."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from ._types import PathLike

if TYPE_CHECKING:
    from ._core.interface import Interface
    from ._handle import Handle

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


class Embeddable(Model):
    """A model that compiled code can call: a network, or the mean of several."""

    @property
    def capsule(self) -> object:
        """A ``PyCapsule`` of the ``fastbp_model`` in ``fastbp.h``. It keeps the model alive."""
        return self._interface.capsule(self)

    @property
    def ctypes(self) -> "Handle":
        """The C interface for ctypes and Numba. The handle keeps the model alive."""
        from ._handle import handle_of

        return handle_of(self._interface, self)

    @property
    def _interface(self) -> "Interface":
        """One for the model's whole life, also when several threads ask for it at once."""
        if "_kept_interface" not in vars(self):
            from ._core.interface import Interface

            networks: tuple[Any, ...] = getattr(self, "members", (self,))
            made = Interface([net._engine for net in networks], networks[0] is self)
            vars(self).setdefault("_kept_interface", made)
        return vars(self)["_kept_interface"]
