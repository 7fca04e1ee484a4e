"""A preconditioner: each layer's block of H as the Kronecker product of E[a aᵀ] and E[δ δᵀ]."""

import numpy as np

from ..._layout import split_blocks
from ..._types import Array, Factors

#: A factor wider than this keeps only its diagonal, so memory stays linear in the weights.
WIDEST = 1024


def _spectrum(vectors: Array, n_rows: int) -> tuple[Array, Array | None]:
    """The eigenvalues and eigenvectors of the vectors' second moment."""
    if vectors.shape[1] > WIDEST:
        return np.einsum("ri,ri->i", vectors, vectors) / n_rows, None
    values, basis = np.linalg.eigh(np.nan_to_num(vectors.T @ vectors / n_rows))
    return np.maximum(values, 0), basis


class Kronecker:
    def __init__(self, factors: Factors) -> None:
        self.shapes = [(a.shape[1], d.shape[2]) for a, d in factors]
        self.bases, self.curvatures = [], []
        self.largest_diagonal = 0.0
        for a, d in factors:
            input_values, input_basis = _spectrum(a, len(a))
            delta_values, delta_basis = _spectrum(d.reshape(-1, d.shape[2]), len(a))
            self.bases.append((input_basis, delta_basis))
            self.curvatures.append(np.outer(input_values, delta_values))
            diagonal = (a * a).T @ np.einsum("rch,rch->rh", d, d) / len(a)
            self.largest_diagonal = max(self.largest_diagonal, float(diagonal.max()))

    def solve(self, vector: Array, shift: float) -> Array:
        """Apply the inverse of the approximation plus shift * I."""
        result = np.empty_like(vector)
        blocks = zip(
            split_blocks(vector, self.shapes), split_blocks(result, self.shapes), strict=True
        )
        for (block, out), (left, right), curvature in zip(
            blocks, self.bases, self.curvatures, strict=True
        ):
            block = block.astype(curvature.dtype)
            block = block if left is None else left.T @ block
            block = block if right is None else block @ right
            block /= curvature + shift
            block = block if left is None else left @ block
            out[:] = block if right is None else block @ right.T
        return result
