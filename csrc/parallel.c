#include "parallel.h"

#include "kernels.h"

#if defined(_OPENMP)
#include <omp.h>

static void run_team(fbp_task task, fbp_task merge, void *context, ptrdiff_t first, ptrdiff_t stop,
                     int team)
{
#pragma omp parallel num_threads(team)
    {
        const unsigned state = fbp_flush_denormals();
        const int thread = omp_get_thread_num();
        if (merge) {
#pragma omp for ordered schedule(static, 1) nowait
            for (ptrdiff_t item = first; item < stop; item++) {
                task(context, item, thread);
#pragma omp ordered
                merge(context, item, thread);
            }
        } else if (stop - first <= team) {
            /* One share each: the same thread finds the same data in its cache every time. */
#pragma omp for schedule(static, 1) nowait
            for (ptrdiff_t item = first; item < stop; item++) task(context, item, thread);
        } else {
#pragma omp for schedule(dynamic) nowait
            for (ptrdiff_t item = first; item < stop; item++) task(context, item, thread);
        }
        fbp_restore_denormals(state);
    }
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
    if (team > 1 && stop - first > 1) {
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
