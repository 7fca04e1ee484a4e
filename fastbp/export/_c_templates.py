"""The fixed text of exported C. $real is the C type, and $f its suffix in <math.h>."""

FILE = """\
/* $summary, exported by fastbp $version.
 *
 * C99. It allocates nothing and changes no global, so any thread may call it. Compile this file and
 * link the maths library. To declare its names elsewhere, in C or C++, define
 * ${NAME}_DECLARATIONS_ONLY and include it. Values are in the units of the training data.
 */
#ifndef ${NAME}_DECLARED
#define ${NAME}_DECLARED

#define ${NAME}_N_INPUTS $n_inputs
#define ${NAME}_N_OUTPUTS $n_outputs

#ifdef __cplusplus
extern "C" {
#endif

$declarations

#ifdef __cplusplus
}
#endif
#endif

#ifndef ${NAME}_DECLARATIONS_ONLY
#include <math.h>

$definitions
#endif
"""

PRODUCT = """\
/* y = start + x W, for a row-major W. `start` may be y. */
static void ${name}_product(const $real *x, long n_in, const $real *W, long n_out,
    const $real *start, $real *y)
{
    for (long j = 0; j < n_out; j++) y[j] = start[j];
    for (long i = 0; i < n_in; i++) {
        const $real value = x[i];
        for (long j = 0; j < n_out; j++) y[j] += value * W[i * n_out + j];
    }
}"""

#: Each keeps NaN, and none overflows.
ACTIVATIONS = {
    "tanh": "tanh$f(z)",
    "logistic": "z < 0 ? exp$f(z) / (1 + exp$f(z)) : 1 / (1 + exp$f(-z))",
    "relu": "z < 0 ? 0 : z",
    "softplus": "(z < 0 ? 0 : z) + log1p$f(exp$f(-fabs$f(z)))",
    "silu": "z < 0 ? z * exp$f(z) / (1 + exp$f(z)) : z / (1 + exp$f(-z))",
    "sin": "sin$f(z)",
}

ELEMENTWISE = """\
static void ${name}_$function($real *values, long n)
{
    for (long i = 0; i < n; i++) {
        const $real z = values[i];
        values[i] = $formula;
    }
}"""

SOFTMAX = """\
static void ${name}_softmax($real *values, long n)
{
    $real largest = values[0], total = 0;
    for (long i = 1; i < n; i++) largest = values[i] > largest ? values[i] : largest;
    for (long i = 0; i < n; i++) total += values[i] = exp$f(values[i] - largest);
    for (long i = 0; i < n; i++) values[i] /= total;
}"""

PREDICT_DECLARATION = """\
/* One row: reads ${NAME}_N_INPUTS values from x, and writes ${NAME}_N_OUTPUTS to y. */
void ${name}_predict(const $real *x, $real *y);"""

PREDICT_MEAN = """\
void ${name}_predict(const $real *x, $real *y)
{
    $real part[$n_outputs], total[$n_outputs] = {0};
$calls
    for (long i = 0; i < $n_outputs; i++) y[i] = total[i] / $n_members;
}"""

ADD_MEMBER = """\
    ${name}_member$number(x, part);
    for (long i = 0; i < $n_outputs; i++) total[i] += part[i];"""

FEEDBACK_DECLARATIONS = """\
#define ${NAME}_WARMUP $warmup
#define ${NAME}_N_STATES $n_states

/* Laid out as a stepper's state in Python. Copy the struct to branch a simulation. */
typedef struct {
    $real values[$state_size];
} ${name}_state;

/* Sets the state from n_rows rows of u and measured y, both row-major. NaN in y is a missing
 * measurement. Returns 0; or 1 if there are fewer than ${NAME}_WARMUP rows or an output that the
 * state needs is never measured, which leaves NaN in the state.
 * With no inputs, u may be NULL here and below. */
int ${name}_start(${name}_state *state, const $real *u, const $real *y, long n_rows);

/* Writes the prediction y[t] for the inputs u[t], and moves on to t + 1. `measured` is the real
 * y[t], which is fed back in place of the prediction wherever it is not NaN; NULL in free run. */
void ${name}_step(${name}_state *state, const $real *u, const $real *measured, $real *y);"""

FEEDBACK = """\
/* Where the past of each signal starts in the state. */
$heads

void ${name}_step(${name}_state *state, const $real *u, const $real *measured, $real *y)
{
    /* Each regressor's place in the state, or -1 - its place in u. */
$taps
    $real x[$n_taps], predicted[$n_outputs], newest[$n_signals];
    for (long i = 0; i < $n_taps; i++)
        x[i] = taps[i] < 0 ? u[-1 - taps[i]] : state->values[taps[i]];

$network

    for (long i = 0; i < $n_inputs; i++) newest[i] = u[i];
    for (long i = 0; i < $n_outputs; i++) {
        const $real value = measured && !isnan(measured[i]) ? measured[i] : predicted[i];
        newest[$n_inputs + i] = $fed_back;
        y[i] = predicted[i];
    }
${units}\
    for (long i = $state_size - 1; i > 0; i--) state->values[i] = state->values[i - 1];
    for (long i = 0; i < $n_signals; i++)
        if (${name}_heads[i] < ${name}_heads[i + 1])
            state->values[${name}_heads[i]] = newest[i];
}

$begin

int ${name}_start(${name}_state *state, const $real *u, const $real *y, long n_rows)
{
    $real predicted[$n_outputs];
    for (long i = 0; i < $state_size; i++) state->values[i] = ($real)NAN;
    if (n_rows < $warmup) return 1;
    const long first = ${name}_begin(state, u, y, n_rows);
    if (first < 0) return 1;
    for (long t = first; t < n_rows; t++)
        ${name}_step(state, u ? u + t * $n_inputs : u, y + t * $n_outputs, predicted);
    for (long i = 0; i < $n_states; i++)
        if (isnan(state->values[i])) return 1;
    return 0;
}"""

#: What a recurrent layer adds to FEEDBACK.
KEEP_UNITS = "    for (long i = 0; i < $n_units; i++) newest[$first_unit + i] = layer0[i];\n"

#: Each sets the state before some row and returns that row, as the models' `_begin` does.
BEGIN_AT_ZERO = """\
static long ${name}_begin(${name}_state *state, const $real *u, const $real *y, long n_rows)
{
    (void)u, (void)y, (void)n_rows;
    for (long i = 0; i < $state_size; i++) state->values[i] = 0;
    return 0;
}"""

BEGIN_FROM_LAGS = """\
/* Row t of a column of y. A gap is interpolated from its first n_rows, which hold a measurement. */
static $real ${name}_bridged(const $real *column, long t, long n_rows)
{
    long before = t, after = t;
    while (before >= 0 && isnan(column[before * $n_outputs])) before--;
    while (after < n_rows && isnan(column[after * $n_outputs])) after++;
    if (before < 0) before = after;
    if (after == n_rows) after = before;
    const $real from = column[before * $n_outputs], to = column[after * $n_outputs];
    return before == after ? from
                           : from + (to - from) * ($real)(t - before) / ($real)(after - before);
}

/* Sets the state before the first row with a fully measured past or, failing that, the first by
 * which every output has been measured. Returns that row, or -1 if there is none. */
static long ${name}_begin(${name}_state *state, const $real *u, const $real *y, long n_rows)
{
    const long *heads = ${name}_heads;
    long first = $warmup;
    for (long t = 0; t < first && t < n_rows; t++)
        for (long i = 0; i < $n_outputs; i++) {
            const long reach = t + heads[$n_inputs + i + 1] - heads[$n_inputs + i];
            if (isnan(y[t * $n_outputs + i]) && reach >= first) first = reach + 1;
        }
    if (first > n_rows) {
        first = $warmup;
        for (long i = 0; i < $n_outputs; i++) {
            long t = 0;
            while (t < n_rows && isnan(y[t * $n_outputs + i])) t++;
            if (t == n_rows) return -1;
            if (t >= first) first = t + 1;
        }
    }
    for (long i = 0; i < $n_signals; i++)
        for (long k = heads[i], t = first - 1; k < heads[i + 1]; k++, t--)
            state->values[k] = i < $n_inputs ? u[t * $n_inputs + i]
                                     : ${name}_bridged(y + (i - $n_inputs), t, first);
    return first;
}"""
