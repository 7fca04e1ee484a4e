"""The damped Cholesky solve, on the tile product.

The factor U, with U'U = A + diag(shift), is kept as panels one line wide. Every product then reads
contiguous memory, and each square block is computed by one task in one fixed order, so the thread
count never changes a bit.
"""
import numpy as np

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy, memset

from .kernels cimport FBP_LINE, FBP_SUBTRACT, fbp_kernels, fbp_product
from .runtime cimport Memory, ceiling, kernels_for, run_tasks, team_size, vector_data

cnp.import_array()

cdef enum:
    WIDTH = FBP_LINE // 8
    SQUARE = WIDTH * WIDTH
    GROUP = 4

cdef double BLOCK_WORK = 2 * SQUARE * WIDTH


cdef struct Job:
    const fbp_kernels* k
    ptrdiff_t n, n_panels
    double* panels              # panel j holds blocks (0, j) to (j, j)
    double* inverse             # 1 / diag(U)
    const double* matrix
    const double* shift
    ptrdiff_t block_row
    bint failed
    double* scratch             # a full-height panel for each thread
    double* vectors
    ptrdiff_t n_vectors


cdef inline double* panel(const Job* job, ptrdiff_t j) noexcept nogil:
    return job.panels + j * (j + 1) // 2 * SQUARE


cdef int solve_block(const Job* job, ptrdiff_t first, ptrdiff_t i, double* column) noexcept nogil:
    """Block i of U' X = column, in place, given the blocks above. Those above `first` are zero."""
    cdef double* upper = panel(job, i)
    cdef fbp_product p = fbp_product(
        WIDTH, WIDTH, (i - first) * WIDTH, upper + first * SQUARE, 1, WIDTH,
        column + first * SQUARE, column + i * SQUARE, WIDTH, FBP_SUBTRACT, NULL)
    if i > first:
        job.k.product(&p)
    return job.k.substitute(upper + i * SQUARE, job.inverse + i * WIDTH, column + i * SQUARE)


cdef void factor_block(Job* job, ptrdiff_t i, ptrdiff_t j) noexcept nogil:
    cdef double* block = panel(job, j) + i * SQUARE
    cdef ptrdiff_t r, row, skip, width = min(WIDTH, job.n - j * WIDTH)
    if width < WIDTH or i == j:
        memset(block, 0, SQUARE * 8)
    for r in range(WIDTH):
        row, skip = i * WIDTH + r, r if i == j else 0
        if row >= job.n:
            block[r * WIDTH + r] = 1
            continue
        memcpy(block + r * WIDTH + skip, job.matrix + row * job.n + j * WIDTH + skip,
               (width - skip) * 8)
        if i == j:
            block[r * WIDTH + r] += job.shift[row]
    if solve_block(job, 0, i, panel(job, j)):
        job.failed = True


cdef void factor_in_row(void* context, ptrdiff_t item, int thread) noexcept nogil:
    """One block right of the diagonal. The first also does the next diagonal block."""
    cdef Job* job = <Job*>context
    cdef ptrdiff_t i = job.block_row
    if i >= 0:
        factor_block(job, i, i + 1 + item)
    if item == 0:
        factor_block(job, i + 1, i + 1)


cdef void factor_alone(void* context, ptrdiff_t group, int thread) noexcept nogil:
    """A few whole panels, which stay in cache while those to their left, all done, pass once."""
    cdef Job* job = <Job*>context
    cdef ptrdiff_t i, j, first = group * GROUP, stop = min(first + GROUP, job.n_panels)
    for i in range(stop):
        for j in range(max(i, first), stop):
            if not job.failed:
                factor_block(job, i, j)


cdef void invert_panel(void* context, ptrdiff_t j, int thread) noexcept nogil:
    """Squared lengths of a panel of the columns of inverse(U')."""
    cdef const Job* job = <Job*>context
    cdef double* column = job.scratch + thread * job.n_panels * SQUARE
    cdef double[WIDTH] lengths
    cdef ptrdiff_t i, c
    memset(column + j * SQUARE, 0, (job.n_panels - j) * SQUARE * 8)
    for c in range(WIDTH):
        column[j * SQUARE + c * WIDTH + c], lengths[c] = 1, 0
    for i in range(j, job.n_panels):
        solve_block(job, j, i, column)
    for i in range(j * WIDTH, job.n):
        for c in range(WIDTH):
            lengths[c] += column[i * WIDTH + c] * column[i * WIDTH + c]
    memcpy(job.vectors + j * WIDTH, lengths, FBP_LINE)


cdef void whiten_panel(void* context, ptrdiff_t item, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef double* column = job.scratch + thread * job.n_panels * SQUARE
    cdef double* vectors = job.vectors + item * WIDTH * job.n
    cdef ptrdiff_t i, c, count = min(WIDTH, job.n_vectors - item * WIDTH)
    memset(column, 0, job.n_panels * SQUARE * 8)
    for i in range(job.n):
        for c in range(count):
            column[i * WIDTH + c] = vectors[c * job.n + i]
    for i in range(job.n_panels):
        solve_block(job, 0, i, column)
    for i in range(job.n):
        for c in range(count):
            vectors[c * job.n + i] = column[i * WIDTH + c]


@cython.final
@cython.auto_pickle(False)
cdef class Cholesky:
    """The factor of one matrix of order n at a time. It takes about 4 n^2 bytes."""
    cdef Job job
    cdef Memory memory
    cdef object inverse
    cdef double work

    def __cinit__(self, ptrdiff_t n):
        cdef Job* job = &self.job
        job.n, job.n_panels, job.failed = n, ceiling(n, WIDTH), True
        self.memory = Memory(job.n_panels * (job.n_panels + 1) // 2 * SQUARE * 8)
        self.inverse = np.empty(job.n_panels * WIDTH)
        job.panels, job.inverse = <double*>self.memory.data, <double*>cnp.PyArray_DATA(self.inverse)
        self.work = BLOCK_WORK * (job.n_panels + 1.0) ** 3 / 6

    def factor(self, matrix, shift, threads):
        """Factorises matrix + diag(shift), from the upper triangle. False if not positive."""
        cdef Job* job = &self.job
        cdef int team = team_size(threads, self.work / 2)
        cdef ptrdiff_t i, blocks
        job.k, job.failed = kernels_for(8), False
        job.matrix = <double*>vector_data(matrix, job.n * job.n, cnp.NPY_FLOAT64)
        job.shift = <double*>vector_data(shift, job.n, cnp.NPY_FLOAT64)
        if team == 1:
            run_tasks(factor_alone, NULL, job, ceiling(job.n_panels, GROUP), self.work, 1)
            return not job.failed
        for i in range(-1, job.n_panels - 1):
            job.block_row = i
            blocks = job.n_panels - 1 - i if i >= 0 else 1
            run_tasks(factor_in_row, NULL, job, blocks, BLOCK_WORK * blocks * (i + 1), team)
            if job.failed:
                return False
        return True

    cdef check(self):
        if self.job.failed:
            raise ValueError("There is no factor: the last factorisation failed.")

    def solve(self, vector, bint half=False):
        """inverse(U'U) @ vector; or, with `half`, inverse(U) @ vector."""
        cdef const Job* job = &self.job
        cdef ptrdiff_t j, r, c, n = job.n_panels * WIDTH
        self.check()
        result = np.zeros(2 * n)
        result[:job.n] = vector
        cdef double* x = <double*>cnp.PyArray_DATA(result)
        cdef double* known = x + n
        cdef double* part
        cdef const double* block
        with nogil:
            for j in range(0 if half else job.n_panels):
                part, block = x + j * WIDTH, panel(job, j) + j * SQUARE
                job.k.row_forward(x, j * WIDTH, panel(job, j), WIDTH, NULL, known)
                for r in range(WIDTH):
                    part[r] = (part[r] - known[r]) * job.inverse[j * WIDTH + r]
                    for c in range(r + 1, WIDTH):
                        known[c] += part[r] * block[r * WIDTH + c]
            for j in reversed(range(job.n_panels)):
                part, block = x + j * WIDTH, panel(job, j) + j * SQUARE
                for c in reversed(range(WIDTH)):
                    part[c] *= job.inverse[j * WIDTH + c]
                    for r in range(c):
                        part[r] -= part[c] * block[r * WIDTH + c]
                job.k.row_backward(panel(job, j), j * WIDTH, part, WIDTH, NULL, known)
                for r in range(j * WIDTH):
                    x[r] -= known[r]
        return result[:job.n]

    def log_determinant(self):
        self.check()
        return -2 * float(np.log(self.inverse).sum())

    def inverse_diagonal(self, threads):
        """The diagonal of inverse(U'U)."""
        cdef Job job = self.job
        cdef int team = team_size(threads, self.work)
        cdef Memory scratch = Memory(team * job.n_panels * SQUARE * 8)
        self.check()
        result = np.empty(job.n_panels * WIDTH)
        job.scratch, job.vectors = <double*>scratch.data, <double*>cnp.PyArray_DATA(result)
        run_tasks(invert_panel, NULL, &job, job.n_panels, self.work, team)
        return result[:job.n]

    def whiten(self, vectors, threads):
        """inverse(U') @ v for each row v: their dot products are those under inverse(U'U)."""
        cdef Job job = self.job
        self.check()
        result = np.array(vectors, np.float64, order="C")
        job.n_vectors = len(result)
        job.vectors = <double*>vector_data(result, job.n_vectors * job.n, cnp.NPY_FLOAT64)
        cdef ptrdiff_t panels = ceiling(job.n_vectors, WIDTH)
        cdef double work = BLOCK_WORK * panels * job.n_panels * job.n_panels / 2
        cdef int team = team_size(threads, work)
        cdef Memory scratch = Memory(team * job.n_panels * SQUARE * 8)
        job.scratch = <double*>scratch.data
        run_tasks(whiten_panel, NULL, &job, panels, work, team)
        return result
