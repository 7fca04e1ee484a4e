"""The damped Cholesky solve, on the tile product.

The factor U, with U'U = A + diag(shift), is kept as panels one line wide. Every product then reads
contiguous memory, and each square block is computed by one task in one fixed order, so the thread
count never changes a bit.

Groups of unknowns that do not touch each other are eliminated first. Each column of U is then zero
above its group, and the blocks there are never computed or read.
"""
import numpy as np

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport fabs, log
from libc.string cimport memset

from .kernels cimport FBP_LINE, FBP_SUBTRACT, fbp_kernels, fbp_product
from .runtime cimport (Memory, Task, ceiling, kernels_for, new_vector, run_tasks, team_size,
                       vector_data)

cnp.import_array()

cdef enum:
    # Doubles in a line. The evidence's functions work in float64 alone.
    WIDTH = FBP_LINE // 8
    GROUP = 4


cdef struct Job:
    const fbp_kernels* k
    ptrdiff_t n, width, n_panels
    char* panels                # panel j holds blocks (0, j) to (j, j)
    char* inverse               # 1 / diag(U)
    const ptrdiff_t* order      # the unknown at each place of the elimination
    ptrdiff_t grouped, group_size
    const double* matrix
    const double* shift
    ptrdiff_t block_row
    bint failed
    char* scratch               # a full-height panel for each thread
    double* vectors
    ptrdiff_t n_vectors


cdef inline char* block_of(const Job* job, const char* column, ptrdiff_t i) noexcept nogil:
    return <char*>column + i * job.width * FBP_LINE


cdef inline char* panel(const Job* job, ptrdiff_t j) noexcept nogil:
    return block_of(job, job.panels, j * (j + 1) // 2)


cdef inline ptrdiff_t top(const Job* job, ptrdiff_t j) noexcept nogil:
    """The first block of a panel that is not zero."""
    if job.grouped < min((j + 1) * job.width, job.n):
        return 0
    return j * job.width // job.group_size * job.group_size // job.width


cdef double block_work(const Job* job) noexcept nogil:
    return job.width ** 3 * job.k.itemsize / 4.0


cdef int solve_block(const Job* job, ptrdiff_t first, ptrdiff_t i, char* column) noexcept nogil:
    """Block i of U' X = column, in place, given the blocks above. Those above `first` are zero."""
    cdef char* upper = panel(job, i)
    first = max(first, top(job, i))
    cdef fbp_product p = fbp_product(
        job.width, job.width, (i - first) * job.width, block_of(job, upper, first), 1, job.width,
        block_of(job, column, first), block_of(job, column, i), job.width, FBP_SUBTRACT, NULL, 0)
    if i > first:
        job.k.product(&p)
    return job.k.substitute(block_of(job, upper, i), job.inverse + i * FBP_LINE,
                            block_of(job, column, i))


cdef void load_block(const Job* job, ptrdiff_t i, ptrdiff_t j, floating* block) noexcept nogil:
    cdef ptrdiff_t r, c, row, width = job.width, count = min(width, job.n - j * width)
    cdef const ptrdiff_t* columns = job.order + j * width
    cdef const double* source
    if count < width or i == j:
        memset(block, 0, width * FBP_LINE)
    for r in range(width):
        if i * width + r >= job.n:
            block[r * width + r] = 1
            continue
        row = job.order[i * width + r]
        if row <= columns[0] and j * width >= job.grouped and (
                columns[count - 1] == columns[0] + count - 1):
            source = job.matrix + row * job.n + columns[0]
            for c in range(count):
                block[r * width + c] = <floating>source[c]
        else:
            for c in range(r if i == j else 0, count):
                block[r * width + c] = <floating>job.matrix[
                    min(row, columns[c]) * job.n + max(row, columns[c])]
        if i == j:
            block[r * width + r] = <floating>(job.matrix[row * (job.n + 1)] + job.shift[row])


cdef void factor_block(Job* job, ptrdiff_t i, ptrdiff_t j) noexcept nogil:
    if i < top(job, j) or job.failed:
        return
    if job.k.itemsize == 4:
        load_block(job, i, j, <float*>block_of(job, panel(job, j), i))
    else:
        load_block(job, i, j, <double*>block_of(job, panel(job, j), i))
    if solve_block(job, top(job, j), i, panel(job, j)):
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
            factor_block(job, i, j)


cdef void solve_lower(const Job* job, floating* x, floating* known) noexcept nogil:
    """x = inverse(U') x. `known` is scratch."""
    cdef ptrdiff_t j, r, c, first, count, width = job.width
    cdef const floating* block
    cdef floating* part
    cdef floating value
    for j in range(job.n_panels):
        part, block = x + j * width, <floating*>block_of(job, panel(job, j), j)
        first, count = top(job, j), min(width, job.n - j * width)
        job.k.row_forward(x + first * width, (j - first) * width,
                          block_of(job, panel(job, j), first), width, NULL, known)
        for r in range(count):
            part[r] = value = (part[r] - known[r]) * (<floating*>job.inverse)[j * width + r]
            for c in range(r + 1, count):
                known[c] += value * block[r * width + c]


cdef void solve_upper(const Job* job, floating* x, floating* known) noexcept nogil:
    """x = inverse(U) x. `known` is scratch."""
    cdef ptrdiff_t j, r, c, first, width = job.width
    cdef const floating* block
    cdef floating* part
    cdef floating value
    for j in reversed(range(job.n_panels)):
        part, block = x + j * width, <floating*>block_of(job, panel(job, j), j)
        for c in reversed(range(min(width, job.n - j * width))):
            part[c] = value = part[c] * (<floating*>job.inverse)[j * width + c]
            for r in range(c):
                part[r] -= value * block[r * width + c]
        first = top(job, j)
        job.k.row_backward(block_of(job, panel(job, j), first), (j - first) * width, part, width,
                           NULL, known)
        for r in range((j - first) * width):
            x[first * width + r] -= known[r]


cdef void solve_vector(const Job* job, const double* vector, bint half, floating* x,
                       double* result) noexcept nogil:
    cdef ptrdiff_t i, padded = job.n_panels * job.width
    cdef double size = 1e-300 if floating is float else 1
    for i in range(job.n if floating is float else 0):  # bring it within float32's range
        size = max(size, fabs(vector[i]))
    for i in range(padded):
        x[i] = <floating>(vector[job.order[i]] * (1 / size)) if i < job.n else 0
    if not half:
        solve_lower(job, x, x + padded)
    solve_upper(job, x, x + padded)
    for i in range(job.n):
        result[job.order[i]] = x[i] * size


cdef void invert_panel(void* context, ptrdiff_t j, int thread) noexcept nogil:
    """Squared lengths of a panel of the columns of inverse(U')."""
    cdef const Job* job = <Job*>context
    cdef double* column = <double*>block_of(job, job.scratch, thread * job.n_panels)
    cdef double[WIDTH] lengths
    cdef ptrdiff_t i, c
    memset(column + j * WIDTH * WIDTH, 0, (job.n_panels - j) * WIDTH * FBP_LINE)
    for c in range(WIDTH):
        column[(j * WIDTH + c) * WIDTH + c], lengths[c] = 1, 0
    for i in range(j, job.n_panels):
        solve_block(job, j, i, <char*>column)
    for i in range(j * WIDTH, job.n):
        for c in range(WIDTH):
            lengths[c] += column[i * WIDTH + c] * column[i * WIDTH + c]
    for c in range(min(job.width, job.n - j * WIDTH)):
        job.vectors[job.order[j * WIDTH + c]] = lengths[c]


cdef void whiten_panel(void* context, ptrdiff_t item, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef double* column = <double*>block_of(job, job.scratch, thread * job.n_panels)
    cdef double* vectors = job.vectors + item * WIDTH * job.n
    cdef ptrdiff_t i, c, count = min(WIDTH, job.n_vectors - item * WIDTH)
    memset(column, 0, job.n_panels * WIDTH * FBP_LINE)
    for i in range(job.n):
        for c in range(count):
            column[i * WIDTH + c] = vectors[c * job.n + job.order[i]]
    for i in range(job.n_panels):
        solve_block(job, 0, i, <char*>column)
    for i in range(job.n):
        for c in range(count):
            vectors[c * job.n + i] = column[i * WIDTH + c]


@cython.final
@cython.auto_pickle(False)
cdef class Cholesky:
    """The factor of one matrix of order n at a time. It takes about 4 n^2 bytes.

    Each row of `groups` lists unknowns whose entries with those of every other row are zero.
    """
    cdef Job job
    cdef Memory memory
    cdef object order

    def __cinit__(self, ptrdiff_t n, groups=None):
        cdef Job* job = &self.job
        cdef ptrdiff_t panels = 2 * ceiling(n, 2 * WIDTH)   # room for float32's wider ones too
        job.n, job.group_size, job.failed = n, 1, True
        self.order = np.arange(n, dtype=np.intp)
        if groups is not None:
            job.grouped, job.group_size = groups.size, max(1, groups.shape[1])
            self.order = np.append(self.order[groups], np.delete(self.order, groups))
        job.order = <ptrdiff_t*>vector_data(self.order, n, cnp.NPY_INTP)
        self.memory = Memory((panels + panels * (panels + 1) // 2 * WIDTH) * FBP_LINE)
        job.inverse, job.panels = self.memory.data, self.memory.data + panels * FBP_LINE

    def factor(self, matrix, shift, threads, bint single=False):
        """Factorises matrix + diag(shift), from the upper triangle. False if not positive.

        With `single` it works in float32, and only `solve` can use the factor.
        """
        cdef Job* job = &self.job
        cdef ptrdiff_t i, blocks
        job.matrix = <double*>vector_data(matrix, job.n * job.n, cnp.NPY_FLOAT64)
        job.shift = <double*>vector_data(shift, job.n, cnp.NPY_FLOAT64)
        job.k, job.failed = kernels_for(4 if single else 8), False
        job.width, job.n_panels = job.k.rows_per_tile, ceiling(job.n, job.k.rows_per_tile)
        cdef double work = block_work(job) / 6 * (
            (job.n_panels + 1.0) ** 3 - (job.grouped / <double>job.width) ** 3)
        cdef int team = team_size(threads, work / 2)
        if team == 1:
            run_tasks(factor_alone, NULL, job, ceiling(job.n_panels, GROUP), work, 1)
            return not job.failed
        for i in range(-1, job.n_panels - 1):
            job.block_row = i
            blocks = job.n_panels - 1 - i if i >= 0 else 1
            run_tasks(factor_in_row, NULL, job, blocks, block_work(job) * blocks * (i + 1), team)
            if job.failed:
                return False
        return True

    cdef check(self, bint needs_float64):
        if self.job.failed or (needs_float64 and self.job.width != WIDTH):
            raise ValueError("The last factorisation failed, or was in float32.")

    def solve(self, vector, bint half=False):
        """inverse(U'U) @ vector; or, with `half`, inverse(U) @ vector."""
        cdef const Job* job = &self.job
        self.check(False)
        vector, result = np.ascontiguousarray(vector, np.float64), new_vector(job.n, 8)
        cdef const double* given = <double*>vector_data(vector, job.n, cnp.NPY_FLOAT64)
        cdef double* out = <double*>cnp.PyArray_DATA(result)
        cdef Memory scratch = Memory(2 * job.n_panels * FBP_LINE)
        if job.k.itemsize == 4:
            solve_vector(job, given, half, <float*>scratch.data, out)
        else:
            solve_vector(job, given, half, <double*>scratch.data, out)
        return result

    def log_determinant(self):
        cdef double total = 0
        cdef ptrdiff_t i
        self.check(True)
        for i in range(self.job.n):
            total -= 2 * log((<double*>self.job.inverse)[i])
        return total

    cdef each_panel(self, Task task, vectors, ptrdiff_t count, double blocks, threads):
        cdef Job job = self.job
        cdef double work = block_work(&job) * blocks * count
        cdef int team = team_size(threads, work)
        cdef Memory scratch = Memory(team * job.n_panels * WIDTH * FBP_LINE)
        job.scratch, job.n_vectors = scratch.data, len(vectors)
        job.vectors = <double*>vector_data(vectors, len(vectors) * job.n, cnp.NPY_FLOAT64)
        run_tasks(task, NULL, &job, count, work, team)
        return vectors

    def inverse_diagonal(self, threads):
        """The diagonal of inverse(U'U)."""
        self.check(True)
        return self.each_panel(invert_panel, np.empty((1, self.job.n)), self.job.n_panels,
                               (self.job.n_panels + 1.0) ** 2 / 6, threads)[0]

    def whiten(self, vectors, threads):
        """inverse(U') @ v for each row v: their dot products are those under inverse(U'U)."""
        self.check(True)
        return self.each_panel(whiten_panel, np.array(vectors, np.float64, order="C"),
                               ceiling(len(vectors), WIDTH), self.job.n_panels ** 2 / 2.0, threads)
