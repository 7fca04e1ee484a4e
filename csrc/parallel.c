#include "parallel.h"

#include "kernels.h"

#if defined(_OPENMP)
#include <math.h>
#include <omp.h>

/* A team that shares its cores with other programs waits a time slice for its last member, at every
 * barrier. Results do not depend on the team's size, so once the team has lost this many seconds
 * more than it gained, the calling thread works alone for a while. */
#define MOST_LOST 0.03
#define SOLO_SECONDS 0.4
static _Thread_local double lost, solo_until;

static void judge_team(double start, double shortest_share)
{
    const double end = omp_get_wtime();
    lost = fmax(0, lost + end - start - 2 * shortest_share);
    if (lost > MOST_LOST) lost = 0, solo_until = end + SOLO_SECONDS;
}

static double timed(fbp_task task, void *context, ptrdiff_t item, int thread)
{
    const double start = omp_get_wtime();
    task(context, item, thread);
    return omp_get_wtime() - start;
}

static void run_team(fbp_task task, fbp_task merge, void *context, ptrdiff_t first, ptrdiff_t stop,
                     int team)
{
    const double start = omp_get_wtime();
    double shortest = INFINITY;
#pragma omp parallel num_threads(team) reduction(min : shortest)
    {
        double busy = 0;
        const unsigned state = fbp_flush_denormals();
        const int thread = omp_get_thread_num();
        if (merge) {
#pragma omp for ordered schedule(static, 1) nowait
            for (ptrdiff_t item = first; item < stop; item++) {
                busy += timed(task, context, item, thread);
#pragma omp ordered
                merge(context, item, thread);
            }
        } else if (stop - first <= team) {
            /* One share each: the same thread finds the same data in its cache every time. */
#pragma omp for schedule(static, 1) nowait
            for (ptrdiff_t item = first; item < stop; item++)
                busy += timed(task, context, item, thread);
        } else {
#pragma omp for schedule(dynamic) nowait
            for (ptrdiff_t item = first; item < stop; item++)
                busy += timed(task, context, item, thread);
        }
        fbp_restore_denormals(state);
        if (thread < stop - first) shortest = busy;
    }
    judge_team(start, shortest);
}

int fbp_most_threads(void) { return omp_get_num_procs(); }
int fbp_default_threads(void)
{
    const int asked = omp_get_max_threads(), most = asked > 1 ? fbp_most_threads() : 1;
    return asked < most ? asked : most;
}
int fbp_has_openmp(void) { return 1; }
void fbp_release_threads(void)
{
#if !defined(KMP_VERSION_MAJOR) /* LLVM's runtime restarts itself in the child */
    omp_pause_resource_all(omp_pause_soft);
#endif
}

#else
int fbp_most_threads(void) { return 1; }
int fbp_default_threads(void) { return 1; }
int fbp_has_openmp(void) { return 0; }
void fbp_release_threads(void) {}
#endif

void fbp_parallel_for(fbp_task task, fbp_task merge, void *context, ptrdiff_t first, ptrdiff_t stop,
                      int team)
{
#if defined(_OPENMP)
    if (team > 1 && stop - first > 1 && omp_get_wtime() >= solo_until) {
        run_team(task, merge, context, first, stop, team);
        return;
    }
#endif
    (void)team;
    const unsigned state = fbp_flush_denormals();
    for (ptrdiff_t item = first; item < stop; item++) {
        task(context, item, 0);
        if (merge) merge(context, item, 0);
    }
    fbp_restore_denormals(state);
}
