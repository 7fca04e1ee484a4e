"""torch-levenberg-marquardt in float32, with its Cholesky solver."""

import torch
from torch_levenberg_marquardt.training import LevenbergMarquardtModule

from bench.jobs import Job
from bench.peers.pytorch import layers_of, network
from bench.tasks import Fit, Task

# Entries of the Jacobian per slice: small slices stay in cache, large ones spread vmap's overhead.
SLICE_ENTRIES = 2**23


def lm(task: Task, iterations: int) -> Job:
    """Train from the starting weights, by the library's step with none of its logging loop."""
    task = task.astype("float32")
    X, y = torch.from_numpy(task.X), torch.from_numpy(task.y)
    slice_rows = max(1, SLICE_ENTRIES // (len(task.weights) * task.sizes[-1]))

    def run() -> Fit:
        model = network(task)
        module = LevenbergMarquardtModule(model, solve_method="cholesky", max_batch_size=slice_rows)
        done, stalled = 0, False
        while done < iterations and not stalled:
            _, _, stalled, _ = module.training_step(X, y)
            done += 1
        return Fit(layers_of(model), done)

    return Job(run)
