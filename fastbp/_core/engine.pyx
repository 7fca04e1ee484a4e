"""A network's shape, weights and scaling, as the passes read them."""
import numpy as np

cimport cython
cimport numpy as cnp

from .passes cimport Block
from .runtime cimport ceiling, kernels_for, real_type, vector_data

cnp.import_array()

# An activation costs about as much as this many multiply-adds.
cdef double UNIT_WORK = 16
# One-row buffers pad every layer to whole vectors of the widest instruction set.
cdef ptrdiff_t ROW_PADDING = 16


@cython.final
@cython.auto_pickle(False)
cdef class Engine:
    """Activations and the output are numbered as in _names.py. The weights are shared."""

    def __cinit__(self, sizes, activations, int output, bint bypass, cnp.ndarray weights not None):
        cdef Net* net = &self.net
        cdef int n_layers = len(sizes) - 1, b
        if n_layers < 1 or min(sizes) < 1:
            raise ValueError("A network needs inputs and outputs.")
        self.blocks = Memory((n_layers + 1) * sizeof(Block))
        cdef Block* blocks = <Block*>self.blocks.data
        cdef Block block = Block(0, 0, 0, 0, 0, 0, 0, 0, True, False)
        for b in range(n_layers):
            block.inputs, block.row_in = block.outputs, block.row_out
            block.n_in, block.n_out = sizes[b], sizes[b + 1]
            block.outputs = block.inputs + block.n_in + 1
            block.row_out = block.row_in + ceiling(block.n_in, ROW_PADDING) * ROW_PADDING
            block.hidden = b < n_layers - 1
            block.activation = activations[b] if block.hidden else 0
            blocks[b] = block
            block.offset += (block.n_in + 1) * block.n_out
        block.inputs, block.row_in, block.n_in, block.biased = 0, 0, sizes[0], False
        blocks[n_layers] = block

        net.blocks, net.n_blocks, net.output = blocks, n_layers + bypass, output
        net.n_inputs, net.n_outputs = block.n_in, block.n_out
        net.n_weights = block.offset + bypass * block.n_in * block.n_out
        net.raw, net.n_lines = block.outputs, block.outputs + block.n_out
        net.row_raw = block.row_out
        net.row_length = block.row_out + ceiling(block.n_out, ROW_PADDING) * ROW_PADDING
        net.row_work = net.n_weights + UNIT_WORK * net.n_lines

        self.constants = np.zeros((7, net.n_lines))
        self.constants[[1, 3, 4, 6]] = 1
        cdef const double* first = <double*>cnp.PyArray_DATA(self.constants)
        cdef ptrdiff_t n = net.n_lines
        net.x_offset, net.x_gain = first, first + n
        net.y_offset, net.y_gain, net.y_scale = first + 2 * n, first + 3 * n, first + 4 * n
        net.zeros, net.ones = first + 5 * n, first + 6 * n

        self.weights = weights
        self.net = self.bind(weights)

    def set_scaling(self, x_offset, x_gain, y_offset, y_scale):
        """The passes see (x - x_offset) * x_gain and (y - y_offset) / y_scale."""
        self.constants[:2, :self.net.n_inputs] = x_offset, x_gain
        self.constants[2:5, :self.net.n_outputs] = y_offset, 1 / y_scale, y_scale

    @property
    def blocks_of_lines(self):
        """For each block of weights: its input lines, its output lines, its first weight."""
        return [
            (slice(block.inputs, block.inputs + block.n_in + block.biased),
             slice(block.outputs, block.outputs + block.n_out), block.offset)
            for block in self.net.blocks[:self.net.n_blocks]
        ]

    cdef Net bind(self, object weights) except *:
        """This network with other weights, whose dtype picks the kernels."""
        cdef Net net = self.net
        net.k = kernels_for(cnp.PyArray_ITEMSIZE(<cnp.ndarray?>weights))
        net.weights = vector_data(weights, net.n_weights, real_type(net.k))
        return net
