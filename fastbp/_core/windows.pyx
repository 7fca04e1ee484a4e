"""Free runs over windows of a record, and the network's derivatives along them.

Only the run itself must go step by step, and there the windows share the lanes. Once it is known,
every regressor is, so all later passes put time on the lanes, however few the windows.

A channel feeds back as gate * value. The gate is 0 where a measurement is used instead, which cuts
every derivative at the start of a window, and -1 for an innovation.
"""
import numpy as np

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.string cimport memcpy, memset

from .kernels cimport FBP_LINE, FBP_SET, fbp_product
from .passes cimport backward, forward, frame_bytes, line, open_frame
from .rows cimport matrix
from .runtime cimport Memory, vector_data

cnp.import_array()

cdef enum:
    MOST_ROWS_PER_TILE = 64


@cython.final
@cython.auto_pickle(False)
cdef class Records:
    """Experiments (u, y, starts, weights), read in place, and how a model's past feeds it.

    The inputs are scaled by `u_offset` and `u_gain`, and the outputs as the engine's are.
    """

    def __cinit__(self, Engine engine not None, experiments, signals, lags, ptrdiff_t n_units,
                  ptrdiff_t lead, u_offset, u_gain, double mean_weight):
        cdef Plan* plan = &self.plan
        cdef const Net* net = &engine.net
        signals, lags = np.array(signals, np.intp), np.array(lags, np.intp)
        plan.signals = <ptrdiff_t*>vector_data(signals, net.n_inputs, cnp.NPY_INTP)
        plan.lags = <ptrdiff_t*>vector_data(lags, net.n_inputs, cnp.NPY_INTP)
        plan.n_inputs, plan.n_units, plan.lead = len(u_offset), n_units, lead
        plan.channels, plan.history = net.n_outputs + n_units, lags.max()
        plan.first_fed = (signals < plan.n_inputs).sum()
        plan.n_fed = net.n_inputs - plan.first_fed
        sources = signals - plan.n_inputs
        plan.sources = <ptrdiff_t*>cnp.PyArray_DATA(sources) + plan.first_fed
        if (min(signals.min(), lags.min(), lead) < 0 or sources.max() >= plan.channels
                or (sources[plan.first_fed:] < 0).any() or (lags[plan.first_fed:] < 1).any()
                or (n_units and (net.n_blocks != 2 or n_units != net.blocks[0].n_out))):
            raise ValueError("The wiring does not fit the network.")

        self.engine, self.weight_gain = engine, 1 / mean_weight
        experiments = [tuple(arrays) for arrays in experiments]
        self.n_experiments = len(experiments)
        cdef Memory table = Memory(self.n_experiments * sizeof(Experiment))
        cdef Experiment* each = <Experiment*>table.data
        self.kept = experiments, signals, lags, sources, u_offset, u_gain, table
        plan.experiments = each
        cdef double* offset = <double*>vector_data(u_offset, plan.n_inputs, cnp.NPY_FLOAT64)
        cdef double* gain = <double*>vector_data(u_gain, plan.n_inputs, cnp.NPY_FLOAT64)
        for u, y, starts, weights in experiments:
            each.n_rows = len(y)
            if (u.shape != (len(y), plan.n_inputs) or y.shape != (len(y), net.n_outputs)
                    or starts.shape != y.shape or (weights is not None and len(weights) != len(y))):
                raise ValueError("The arrays do not have the model's shape.")
            each.u = matrix(u, offset, gain)
            each.y = matrix(y, net.y_offset, net.y_gain)
            each.starts = matrix(starts, net.y_offset, net.y_gain)
            each.weights.data = NULL
            if weights is not None:
                each.weights = matrix(weights[:, None], net.zeros, &self.weight_gain)
            each += 1

    cdef Plan bind(self, object weights, object criterion) except *:
        """`criterion` is (kind, threshold, output weights), which the caller keeps alive."""
        cdef Plan plan = self.plan
        plan.net = self.engine.bind(weights)
        plan.loss.output, plan.loss.output_weights = plan.net.output, plan.net.ones
        plan.loss.kind, plan.loss.threshold, output_weights = criterion
        if output_weights is not None:
            plan.loss.output_weights = <double*>vector_data(
                output_weights, plan.net.n_outputs, cnp.NPY_FLOAT64)
        return plan

    cdef const Window* check(self, object windows) except NULL:
        """The data of an (n, 3) table of windows that exist, longest first."""
        cdef ptrdiff_t i, n = len(windows)
        cdef const Window* table = <Window*>vector_data(windows, 3 * max(n, 1), cnp.NPY_INT64)
        cdef ptrdiff_t before = self.plan.lead if self.plan.n_units else span(
            &self.plan, table) - table.length
        for i in range(n):
            if not (0 <= table[i].experiment < self.n_experiments and table[i].first >= before
                    and 1 <= table[i].length <= table[max(i - 1, 0)].length and table[i].length
                    <= self.plan.experiments[table[i].experiment].n_rows - table[i].first):
                raise ValueError("The windows name rows that do not exist, or are not in order.")
        return table


cdef inline ptrdiff_t count_series(const Plan* plan) noexcept nogil:
    return plan.n_inputs + plan.channels + 2 * plan.net.n_outputs + 2


cdef inline ptrdiff_t count_spare(const Plan* plan) noexcept nogil:
    return max(plan.n_inputs, plan.net.n_outputs)


cdef ptrdiff_t batch_bytes(const Plan* plan, ptrdiff_t capacity) noexcept nogil:
    """`capacity` is whole lines, with one to spare after the last window."""
    return (frame_bytes(&plan.net, 1) + count_series(plan) * capacity * plan.net.k.itemsize
            + (count_spare(plan) + plan.channels * plan.n_fed) * FBP_LINE)


cdef Batch open_batch(const Plan* plan, char* memory, ptrdiff_t capacity) noexcept nogil:
    cdef Batch batch
    batch.frame, batch.capacity, batch.stop = open_frame(&plan.net, memory), capacity, 0
    batch.spare = memory + frame_bytes(&plan.net, 1)
    batch.gains = line(batch.spare, count_spare(plan))
    batch.signals = line(batch.gains, plan.channels * plan.n_fed)
    batch.targets = place(plan, &batch, batch.signals, plan.n_inputs + plan.channels, 0)
    batch.weights = place(plan, &batch, batch.targets, plan.net.n_outputs, 0)
    batch.gates = place(plan, &batch, batch.weights, 1, 0)
    return batch


cdef void load(const Plan* plan, const Batch* batch, const fbp_columns* columns, ptrdiff_t first,
               ptrdiff_t n_rows, char* series, ptrdiff_t position) noexcept nogil:
    cdef ptrdiff_t c, rows, done = 0
    while done < n_rows and columns.count:
        rows = min(plan.net.k.rows_per_tile, n_rows - done)
        plan.net.k.pack(columns, NULL, first + done, rows, batch.spare)
        for c in range(columns.count):
            memcpy(place(plan, batch, series, c, position + done), line(batch.spare, c),
                   rows * plan.net.k.itemsize)
        done += rows


cdef void load_window(const Plan* plan, const Batch* batch, const Window* window,
                      ptrdiff_t position, floating one) noexcept nogil:
    """Into series that are zero. A recurrent layer's history stays so."""
    cdef const Experiment* data = &plan.experiments[window.experiment]
    cdef ptrdiff_t n_outputs = plan.net.n_outputs, steps = plan.lead + window.length, o, t
    cdef ptrdiff_t first = window.first - plan.lead, start = position + plan.history
    cdef ptrdiff_t given = 0 if plan.n_units else plan.history
    cdef floating* gates
    cdef floating* targets
    cdef floating* weights = <floating*>batch.weights + start + plan.lead
    load(plan, batch, &data.u, first - given, given + steps, batch.signals, start - given)
    load(plan, batch, &data.starts, first - given, given,
         place(plan, batch, batch.signals, plan.n_inputs, 0), position)
    load(plan, batch, &data.y, first, steps, batch.targets, start)
    if data.weights.data != NULL:
        load(plan, batch, &data.weights, window.first, window.length, <char*>weights, 0)
    else:
        for t in range(window.length):
            weights[t] = one
    for o in range(n_outputs + 1):
        gates = <floating*>place(plan, batch, batch.gates, o, start)
        targets = <floating*>place(plan, batch, batch.targets, o, start)
        if plan.n_units and o < n_outputs:
            for t in range(plan.lead):
                gates[t] = -one if targets[t] == targets[t] else 0
        else:
            for t in range(steps):
                gates[t] = one


cdef void run_lanes(const Plan* plan, const Batch* batch, const Window* windows, ptrdiff_t rows,
                    const ptrdiff_t* starts, floating* signals) noexcept nogil:
    """Runs up to a tile of windows side by side. `starts` has the position of each first step."""
    cdef const Net* net = &plan.net
    cdef ptrdiff_t t, i, lane, at, capacity = batch.capacity
    cdef floating* values
    cdef floating* series
    cdef const floating* gates = <floating*>batch.gates
    cdef const floating* targets = <floating*>batch.targets
    net.k.fill(batch.frame.values, net.n_inputs, 0)
    for t in range(plan.lead + windows[0].length):
        while plan.lead + windows[rows - 1].length <= t:
            rows -= 1
        for i in range(net.n_inputs):
            values = <floating*>line(batch.frame.values, i)
            series = signals + plan.signals[i] * capacity + t - plan.lags[i]
            for lane in range(rows):
                values[lane] = series[starts[lane]]
        forward(net, &batch.frame, rows, False)
        for i in range(plan.channels):
            values = <floating*>line(batch.frame.values, channel_line(plan, i))
            series = signals + (plan.n_inputs + i) * capacity + t
            if plan.n_units == 0 or i >= net.n_outputs:
                for lane in range(rows):
                    series[starts[lane]] = values[lane]
            elif t < plan.lead:
                for lane in range(rows):
                    at = i * capacity + starts[lane] + t
                    series[starts[lane]] = targets[at] - values[lane] if gates[at] else 0


cdef inline ptrdiff_t channel_line(const Plan* plan, ptrdiff_t channel) noexcept nogil:
    if channel < plan.net.n_outputs:
        return plan.net.raw + channel
    return plan.net.blocks[0].outputs + channel - plan.net.n_outputs


cdef void run_windows(const Plan* plan, Batch* batch, const Window* windows,
                      ptrdiff_t n_windows) noexcept nogil:
    """Loads the windows, longest first, and fills in the signals that they feed back."""
    cdef ptrdiff_t[MOST_ROWS_PER_TILE] starts
    cdef ptrdiff_t w, rows = 0, used = 0, per_tile = plan.net.k.rows_per_tile
    cdef bint single = plan.net.k.itemsize == 4
    for w in range(n_windows):
        used += span(plan, &windows[w])
    for w in range(count_series(plan)):
        memset(place(plan, batch, batch.signals, w, 0), 0, (used + per_tile) * plan.net.k.itemsize)
    batch.stop = 0
    for w in range(n_windows):
        if single:
            load_window[float](plan, batch, &windows[w], batch.stop, 1)
        else:
            load_window[double](plan, batch, &windows[w], batch.stop, 1)
        starts[rows] = batch.stop + plan.history
        batch.stop += span(plan, &windows[w])
        rows += 1
        if rows == per_tile or w == n_windows - 1:
            if single:
                run_lanes(plan, batch, &windows[w + 1 - rows], rows, starts, <float*>batch.signals)
            else:
                run_lanes(plan, batch, &windows[w + 1 - rows], rows, starts, <double*>batch.signals)
            rows = 0


cdef void score(const Plan* plan, const Batch* batch, ptrdiff_t first, ptrdiff_t rows,
                bint roots) noexcept nogil:
    """Sends a tile of positions through the network and the loss, as `score_tile` does."""
    cdef const Net* net = &plan.net
    cdef const Frame* frame = &batch.frame
    cdef ptrdiff_t i
    for i in range(net.n_inputs):
        memcpy(line(frame.values, i),
               place(plan, batch, batch.signals, plan.signals[i], first - plan.lags[i]), FBP_LINE)
    for i in range(net.n_outputs):
        memcpy(line(frame.targets, i), place(plan, batch, batch.targets, i, first), FBP_LINE)
    memcpy(frame.row_weights, place(plan, batch, batch.weights, 0, first), FBP_LINE)
    forward(net, frame, rows, True)
    net.k.loss(&plan.loss, line(frame.values, net.raw), frame.targets, frame.row_weights,
               net.n_outputs, rows, frame.sums, line(frame.deltas, net.raw),
               frame.roots if roots else NULL)


cdef void linearise(const Plan* plan, const Batch* batch, ptrdiff_t first, ptrdiff_t rows,
                    ptrdiff_t channel) noexcept nogil:
    """After `score`: one channel's deltas, and its gains from the earlier values of each channel.

    The channels must come in order.
    """
    cdef const Net* net = &plan.net
    cdef const Frame* frame = &batch.frame
    cdef ptrdiff_t j, own = channel_line(plan, channel), unit = channel - net.n_outputs
    cdef fbp_product p
    if unit < 0:
        net.k.fill(line(frame.deltas, net.raw), net.n_outputs, 0)
        net.k.fill(line(frame.deltas, own), 1, 1)
        backward(net, frame, rows, NULL, FBP_SET, True, channel)
    else:
        if unit == 0:
            net.k.fill(line(frame.deltas, own), net.n_lines - own, 0)
        else:
            net.k.fill(line(frame.deltas, own - 1), 1, 0)
        memcpy(line(frame.deltas, own), line(frame.slopes, own), FBP_LINE)
        p = fbp_product(net.n_inputs, (rows + net.k.lanes - 1) & -net.k.lanes, 1,
                        net.weights + unit * net.k.itemsize, plan.n_units, 1,
                        line(frame.deltas, own), frame.deltas, net.k.rows_per_tile, FBP_SET, NULL,
                        0)
        net.k.product(&p)
    for j in range(plan.n_fed):
        memcpy(batch.spare, place(plan, batch, batch.gates, min(plan.sources[j], net.n_outputs),
                                  first - plan.lags[plan.first_fed + j]), FBP_LINE)
        net.k.multiply(line(frame.deltas, plan.first_fed + j), batch.spare, 0, 1, rows,
                       line(batch.gains, channel * plan.n_fed + j))
