/* The one door to OpenMP. Without it, everything runs on the calling thread. */
#ifndef FBP_PARALLEL_H
#define FBP_PARALLEL_H

#include <stddef.h>

typedef void (*fbp_task)(void *context, ptrdiff_t item, int thread);

/* Runs `task` on items first .. stop, with denormals flushed, on at most `team` threads. If `merge`
 * is not NULL it follows each task on the same thread, one at a time and in the items' order. */
void fbp_parallel_for(fbp_task task, fbp_task merge, void *context, ptrdiff_t first, ptrdiff_t stop,
                      int team);

/* What CPU affinity, OMP_NUM_THREADS and threadpoolctl allow. */
int fbp_default_threads(void);
/* What CPU affinity allows. */
int fbp_most_threads(void);
int fbp_has_openmp(void);
/* Ends this thread's idle workers. A child forked while libgomp has any would hang. */
void fbp_release_threads(void);

#endif
