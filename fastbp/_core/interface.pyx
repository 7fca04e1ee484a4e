"""The functions behind include/fastbp.h. Each call brings its own working memory."""
cimport cython
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_New, PyCapsule_SetContext
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.math cimport INFINITY, NAN, isfinite, isnan
from libc.stdlib cimport free
from libc.string cimport memset

from fastbp cimport (FASTBP_BAD_ARGUMENT, FASTBP_CAPSULE_NAME, FASTBP_CROSS_ENTROPY,
                     FASTBP_DEFAULT_LOSS, FASTBP_HUBER, FASTBP_INTERFACE_VERSION, FASTBP_NO_MEMORY,
                     FASTBP_NOT_FINITE, FASTBP_OK, FASTBP_SQUARED, fastbp_model)

from .engine cimport Engine
from .kernels cimport FBP_ADD, FBP_F64, FBP_OUTPUT_LINEAR, FBP_SET, fbp_columns
from .one_row cimport Scratch, add_jacobian, predict_row, reserve
from .passes cimport Frame, Net, backward, forward, frame_bytes, open_frame
from .rows cimport Source, load_tile, score_tile
from .runtime cimport Memory, ceiling, kernels_for, parallel_for
from .sums cimport add_losses, clear_losses

cdef enum:
    # Tiles summed in the network's dtype: more are merged less often, fewer round less in float32.
    TILES_PER_CHUNK = 16


cdef struct State:
    const Net** members         # the model is their mean
    ptrdiff_t n_members, n_inputs, n_outputs

cdef struct Batch:
    ptrdiff_t n_rows
    const double* x
    const double* y
    const double* sample_weight
    int loss
    double threshold


cdef inline fbp_columns doubles(const double* data, ptrdiff_t count, const double* offset,
                                const double* gain) noexcept nogil:
    return fbp_columns(<char*>data, count * sizeof(double), sizeof(double), count, FBP_F64, offset,
                       gain)


cdef inline int finish(int status, double* results, ptrdiff_t count) noexcept nogil:
    """A caller that ignores the status must not take a failure for numbers."""
    cdef ptrdiff_t i
    if status != FASTBP_OK and results != NULL:
        for i in range(count):
            results[i] = NAN
    return status


cdef inline int status_of(int outcome) noexcept nogil:
    """From that of a pass over one row."""
    return FASTBP_OK if outcome == 0 else FASTBP_NOT_FINITE if outcome > 0 else FASTBP_NO_MEMORY


cdef inline int member_outputs(const Net* net, const double* x, double* y) noexcept nogil:
    cdef fbp_columns inputs = doubles(x, net.n_inputs, net.x_offset, net.x_gain)
    cdef fbp_columns outputs = doubles(y, net.n_outputs, net.y_offset, net.y_scale)
    return status_of(predict_row(net, &inputs, &outputs, 0))


cdef int predict_network(void* context, const double* x, double* y) noexcept nogil:
    cdef const Net* net = (<State*>context).members[0]
    return finish(member_outputs(net, x, y), y, net.n_outputs)


cdef int predict_mean(void* context, const double* x, double* y) noexcept nogil:
    cdef const State* state = <State*>context
    cdef ptrdiff_t m, o, n = state.n_outputs
    cdef Scratch scratch
    cdef double* total = <double*>reserve(&scratch, 2 * n * sizeof(double))
    if total == NULL:
        return finish(FASTBP_NO_MEMORY, y, n)
    cdef int status = member_outputs(state.members[0], x, total)
    for m in range(1, state.n_members):
        if status != FASTBP_OK:
            break
        status = member_outputs(state.members[m], x, total + n)
        for o in range(n):
            total[o] += total[n + o]
    for o in range(n):
        y[o] = total[o] / state.n_members
    free(scratch.heap)
    return finish(status, y, n)


cdef int jacobian(void* context, const double* x, double* out) noexcept nogil:
    cdef const State* state = <State*>context
    cdef ptrdiff_t m, count = state.n_outputs * state.n_inputs
    cdef const Net* net
    cdef fbp_columns inputs
    cdef int status
    memset(out, 0, count * sizeof(double))
    for m in range(state.n_members):
        net = state.members[m]
        inputs = doubles(x, net.n_inputs, net.x_offset, net.x_gain)
        status = status_of(add_jacobian(net, &inputs, 0, 1.0 / state.n_members, out))
        if status != FASTBP_OK:
            return finish(status, out, count)
    return FASTBP_OK


cdef struct Sum:
    Net net
    Source source
    Frame frame
    char* chunk_gradient
    double* losses
    double* gradient


cdef void add_chunk(void* context, ptrdiff_t chunk, int thread) noexcept nogil:
    cdef const Sum* job = <Sum*>context
    cdef const Net* net = &job.net
    cdef ptrdiff_t rows, per_tile = net.k.rows_per_tile
    cdef ptrdiff_t first = chunk * TILES_PER_CHUNK * per_tile
    cdef ptrdiff_t stop = min(first + TILES_PER_CHUNK * per_tile, job.source.n_rows)
    cdef int mode = FBP_SET
    clear_losses(net, &job.frame)
    while first < stop:
        rows = min(per_tile, stop - first)
        load_tile(net, &job.source, NULL, first, rows, &job.frame)
        forward(net, &job.frame, rows, job.gradient != NULL)
        score_tile(net, &job.source, &job.frame, rows, False)
        if job.gradient != NULL:
            backward(net, &job.frame, rows, job.chunk_gradient, mode, False)
        first, mode = first + rows, FBP_ADD
    add_losses(net, &job.frame, job.losses)
    if job.gradient != NULL:
        net.k.accumulate(job.chunk_gradient, net.n_weights, 1, FBP_ADD, job.gradient)


cdef int check_batch(const Net* net, const Batch* batch, int kind,
                     double* total_weight) noexcept nogil:
    """Also sums the weights of the rows that have a target."""
    cdef ptrdiff_t r, i
    cdef double weight, target, total = 0
    cdef bint observed, finite = True, probabilities = kind == FASTBP_CROSS_ENTROPY
    if (batch.x == NULL or batch.y == NULL or not FASTBP_SQUARED <= kind <= FASTBP_CROSS_ENTROPY
            or (kind == FASTBP_HUBER and not 0 < batch.threshold < INFINITY)
            or (probabilities and net.output == FBP_OUTPUT_LINEAR)):
        return FASTBP_BAD_ARGUMENT
    for r in range(batch.n_rows):
        weight = 1 if batch.sample_weight == NULL else batch.sample_weight[r]
        if not weight >= 0:
            return FASTBP_BAD_ARGUMENT
        observed = False
        for i in range(r * net.n_outputs, (r + 1) * net.n_outputs):
            target = batch.y[i]
            observed |= not isnan(target)
            if probabilities and (target < 0 or target > 1 + 1e-6):
                return FASTBP_BAD_ARGUMENT
        for i in range(r * net.n_inputs, (r + 1) * net.n_inputs):
            finite &= isfinite(batch.x[i]) != 0
        total += weight * observed
    total_weight[0] = total
    if not finite:
        return FASTBP_NOT_FINITE
    return FASTBP_OK if 0 < total < INFINITY else FASTBP_BAD_ARGUMENT


cdef int sum_batch(Sum* job, const Batch* batch, double* loss) noexcept nogil:
    cdef const Net* net = &job.net
    cdef Source* source = &job.source
    cdef double total
    cdef ptrdiff_t i
    cdef int kind = batch.loss
    if kind == FASTBP_DEFAULT_LOSS:
        kind = FASTBP_SQUARED if net.output == FBP_OUTPUT_LINEAR else FASTBP_CROSS_ENTROPY
    cdef int status = check_batch(net, batch, kind, &total)
    if status != FASTBP_OK:
        return status

    # The passes see weights of mean one, which float32 holds whatever their unit.
    cdef double weight_gain = batch.n_rows / total
    cdef double count = total if batch.sample_weight == NULL else batch.n_rows
    memset(source, 0, sizeof(Source))
    source.x = doubles(batch.x, net.n_inputs, net.x_offset, net.x_gain)
    source.y = doubles(batch.y, net.n_outputs, net.y_offset, net.y_gain)
    source.weights = doubles(batch.sample_weight, 1, net.zeros, &weight_gain)
    source.n_rows = batch.n_rows
    source.loss.kind, source.loss.output = kind - FASTBP_SQUARED, net.output
    source.loss.threshold, source.loss.output_weights = batch.threshold, net.ones

    cdef ptrdiff_t frame = frame_bytes(net, 1), sums = net.n_outputs * sizeof(double)
    cdef Scratch scratch
    cdef char* memory = reserve(&scratch, frame + sums + net.n_weights * net.k.itemsize)
    if memory == NULL:
        return FASTBP_NO_MEMORY
    job.frame = open_frame(net, memory)
    job.frame.deltas = job.frame.slopes
    job.losses, job.chunk_gradient = <double*>(memory + frame), memory + frame + sums
    memset(job.losses, 0, sums)
    if job.gradient != NULL:
        memset(job.gradient, 0, net.n_weights * sizeof(double))
    parallel_for(add_chunk, job, ceiling(batch.n_rows, TILES_PER_CHUNK * net.k.rows_per_tile), 1)
    loss[0] = 0
    for i in range(net.n_outputs):
        loss[0] += job.losses[i] / count
    free(scratch.heap)
    cdef bint finite = isfinite(loss[0])
    for i in range(net.n_weights if job.gradient != NULL else 0):
        job.gradient[i] /= count
        finite = finite and isfinite(job.gradient[i])
    return FASTBP_OK if finite else FASTBP_NOT_FINITE


cdef int gradient(void* context, const double* weights, ptrdiff_t n_rows, const double* x,
                  const double* y, const double* sample_weight, int kind, double threshold,
                  double* loss, double* out) noexcept nogil:
    cdef Batch batch = Batch(n_rows, x, y, sample_weight, kind, threshold)
    cdef Sum job
    job.net, job.gradient = (<State*>context).members[0][0], out
    if weights != NULL:
        job.net.k, job.net.weights = kernels_for(sizeof(double)), <char*>weights
    cdef int status = sum_batch(&job, &batch, loss)
    return finish(finish(status, loss, 1), out, job.net.n_weights)


cdef void release_owner(object capsule) noexcept:
    Py_XDECREF(<PyObject*>PyCapsule_GetContext(capsule))


@cython.final
@cython.auto_pickle(False)
cdef class Interface:
    """The struct for the mean of these engines. It reads their weights and scaling in place."""

    cdef fastbp_model model
    cdef State state
    cdef Memory members
    cdef tuple engines

    def __cinit__(self, engines, bint is_network):
        cdef Engine engine, first = <Engine?>engines[0]
        self.engines = tuple(engines)
        self.members = Memory(len(self.engines) * sizeof(void*))
        self.state = State(<const Net**>self.members.data, len(self.engines), first.net.n_inputs,
                           first.net.n_outputs)
        for place, engine in enumerate(self.engines):
            if (engine.net.n_inputs, engine.net.n_outputs) != (first.net.n_inputs,
                                                               first.net.n_outputs):
                raise ValueError("The members differ in their inputs or outputs.")
            self.state.members[place] = &engine.net
        self.model.version, self.model.state = FASTBP_INTERFACE_VERSION, &self.state
        self.model.n_inputs, self.model.n_outputs = self.state.n_inputs, self.state.n_outputs
        self.model.predict, self.model.jacobian = predict_mean, jacobian
        if is_network:
            self.model.predict, self.model.gradient = predict_network, gradient
            self.model.n_weights = first.net.n_weights

    @property
    def fields(self):
        """The struct's sizes and addresses, by name."""
        return {
            "n_inputs": self.model.n_inputs,
            "n_outputs": self.model.n_outputs,
            "n_weights": self.model.n_weights,
            "state": <size_t>self.model.state,
            "predict": <size_t>self.model.predict,
            "jacobian": <size_t>self.model.jacobian,
            "gradient": <size_t>self.model.gradient,
        }

    def capsule(self, model):
        """A capsule of the struct, which keeps this object and `model` alive."""
        capsule = PyCapsule_New(&self.model, FASTBP_CAPSULE_NAME, release_owner)
        owner = self, model
        PyCapsule_SetContext(capsule, <void*>owner)
        Py_INCREF(owner)
        return capsule
