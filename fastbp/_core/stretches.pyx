"""A free run as several stretches side by side, one on each lane.

Step by step, each output waits for the last and most of the processor is idle. But a stable model
forgets its start. So every stretch is run from a guess, and then each lane runs on into the next
stretch, and the one after. Once all agree with what is there, the rest is right.
"""
from libc.math cimport INFINITY, fabs, log
from libc.string cimport memcpy

from .narx cimport cell, scaled, unscaled
from .kernels cimport FBP_LINE
from .passes cimport Frame, forward, frame_bytes, line, open_frame, real_at, set_real
from .runtime cimport Memory, run_tasks

# Runs have met when they agree in four fifths of their digits. Rounding keeps the last few apart.
cdef double SINGLE_AGREEMENT = 3e-6, TWICE_AGREEMENT = 3e-13, ROUNDING = 1e-15


cdef struct Job:
    Run* run
    Frame frame
    char* ring                  # step t of a signal is line (t & mask) * n_signals + signal
    double* sizes               # the largest scaled value that each output has met, in each lane
    ptrdiff_t mask, count, length
    ptrdiff_t lap, agreed       # how many stretches the lanes have run on, and steps in agreement
    double gap                  # the widest near the end of the lap


cdef inline double agreement_of(const Run* run) noexcept nogil:
    return SINGLE_AGREEMENT if run.net.k.itemsize == 4 else TWICE_AGREEMENT


cdef inline char* slot(const Job* job, ptrdiff_t signal, ptrdiff_t step) noexcept nogil:
    return line(job.ring, (step & job.mask) * job.run.n_signals + signal)


cdef inline void load(const Job* job, ptrdiff_t signal, ptrdiff_t step, ptrdiff_t count,
                      ptrdiff_t apart) noexcept nogil:
    cdef Run run = job.run[0]
    cdef char* values = slot(job, signal, step)
    cdef ptrdiff_t lane
    for lane in range(count):
        set_real(&run.net, values, lane, scaled(&run, signal, run.first + lane * apart + step))


cdef inline double advance(const Job* job, ptrdiff_t step, ptrdiff_t count,
                           bint compare) noexcept nogil:
    """Writes one row for each lane.

    With `compare`, returns the widest gap to what was there over the gap allowed, or else 1.
    """
    cdef const Run* run = job.run
    cdef ptrdiff_t i, lane, size = run.net.k.itemsize
    cdef double value, gap, allowed, widest = 1, agreement = agreement_of(run)
    cdef const char* outputs
    cdef double* target
    cdef double* largest
    for i in range(run.u.count):
        load(job, i, step, count, job.length)
    for i in range(run.net.n_inputs):
        memcpy(line(job.frame.values, i), slot(job, run.signals[i], step - run.lags[i]),
               job.count * size)
    forward(&run.net, &job.frame, count, False)
    for i in range(run.net.n_outputs):
        outputs = line(job.frame.values, run.net.raw + i)
        memcpy(slot(job, run.u.count + i, step), outputs, job.count * size)
        for lane in range(count):
            target = cell(run, run.u.count + i, run.first + lane * job.length + step)
            value = unscaled(run, i, real_at(&run.net, outputs, lane))
            if compare:
                largest = job.sizes + i * job.count + lane
                if fabs(value - run.net.y_offset[i]) > largest[0]:
                    largest[0] = fabs(value - run.net.y_offset[i])
                gap = fabs(value - target[0])
                allowed = agreement * largest[0] + ROUNDING * fabs(value)
                if not gap < widest * allowed:
                    widest = gap / allowed if gap < INFINITY else INFINITY
            target[0] = value
    return widest


cdef void run_from_guesses(void* context, ptrdiff_t item, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Run* run = job.run
    cdef ptrdiff_t signal, step
    run.net.k.fill(job.ring, (job.mask + 1) * run.n_signals, 0)
    for signal in range(run.n_signals):
        for step in range(-run.history, 0):
            load(job, signal, step, job.count, job.length if signal < run.u.count else 0)
    for step in range(job.count * run.net.n_outputs):
        job.sizes[step] = 1e-290
    for step in range(job.length):
        advance(job, step, job.count, False)


cdef void run_lap(void* context, ptrdiff_t item, int thread) noexcept nogil:
    """Through one more stretch, or until the runs have met."""
    cdef Job* job = <Job*>context
    cdef ptrdiff_t step, stop = (job.lap + 1) * job.length
    cdef double gap
    job.gap = 0
    for step in range(stop - job.length, stop):
        gap = advance(job, step, job.count - job.lap, True)
        job.agreed = job.agreed + 1 if gap == 1 else 0
        if job.agreed >= job.run.depth:
            return
        if step >= stop - job.run.depth:
            job.gap = max(job.gap, gap)


cdef bint is_worth_a_lap(const Job* job, double lap_cost) noexcept:
    """Whether the gaps, if they go on closing as they have, close before a chain would end."""
    cdef double left = log(job.gap), closed = -log(agreement_of(job.run)) - left
    return lap_cost * job.lap * left < closed * (job.count - 1 - job.lap)


cdef bint run_stretches(Run* run, ptrdiff_t count, ptrdiff_t length, double lap_cost) except -1:
    """Sets `stop` after the last stretch if they all meet, and else where the first lane got to.

    A step of all lanes costs as much as `lap_cost` steps of a chain.
    """
    cdef Job job
    job.run, job.count, job.length, job.mask = run, count, length, 0
    job.lap = job.agreed = 0
    while job.mask < run.history:
        job.mask = 2 * job.mask + 1
    cdef ptrdiff_t ring_bytes = (job.mask + 1) * run.n_signals * FBP_LINE
    cdef Memory memory = Memory(
        frame_bytes(&run.net, 1) + ring_bytes + 8 * count * run.net.n_outputs)
    job.frame = open_frame(&run.net, memory.data)
    run.net.k.fill(job.frame.values, run.net.n_inputs, 0)
    job.ring = memory.data + frame_bytes(&run.net, 1)
    job.sizes = <double*>(job.ring + ring_bytes)
    run_tasks(run_from_guesses, NULL, &job, 1, 0, 1)
    while job.agreed < run.depth and (job.lap == 0 or is_worth_a_lap(&job, lap_cost)):
        job.lap += 1
        run_tasks(run_lap, NULL, &job, 1, 0, 1)
    run.stop = run.first + length * (count if job.agreed >= run.depth else job.lap + 1)
    return job.agreed >= run.depth
