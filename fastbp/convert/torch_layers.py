"""The layers of a network that PyTorch lacks."""

import torch
from torch import Tensor, nn


class Sin(nn.Module):
    """The sine of each value."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.sin(x)


class Shift(nn.Module):
    """``x - offset``, for a fixed `offset` of shape (n_inputs,)."""

    offset: Tensor

    def __init__(self, offset: Tensor) -> None:
        super().__init__()
        self.register_buffer("offset", offset)

    def forward(self, x: Tensor) -> Tensor:
        return x - self.offset


class Bypass(nn.Module):
    """``body(x) + direct(x)``."""

    def __init__(self, body: nn.Sequential, direct: nn.Linear) -> None:
        super().__init__()
        self.body, self.direct = body, direct

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.direct(x)
