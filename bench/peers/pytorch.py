"""The network in PyTorch, and its training by the fused Adam."""

import os
from pathlib import Path

import torch

from bench.jobs import Job
from bench.machine import THREADS
from bench.tasks import Fit, Layers, Task

torch.set_num_threads(THREADS)

ACTIVATIONS = {"tanh": torch.nn.Tanh, "logistic": torch.nn.Sigmoid, "relu": torch.nn.ReLU}


def network(task: Task) -> torch.nn.Sequential:
    """Build the task's network, at its starting weights."""
    modules: list[torch.nn.Module] = []
    for W, b in task.layers:
        linear = torch.nn.Linear(len(W), len(b), device="meta")
        linear.weight = torch.nn.Parameter(torch.from_numpy(W.T.copy()))
        linear.bias = torch.nn.Parameter(torch.from_numpy(b.copy()))
        modules += [linear, ACTIVATIONS[task.activation]()]
    return torch.nn.Sequential(*modules[:-1])


def layers_of(model: torch.nn.Sequential) -> Layers:
    """View a network's weights as pairs (W, b)."""
    arrays = [parameter.detach().numpy() for parameter in model.parameters()]
    return [(W.T, b) for W, b in zip(arrays[::2], arrays[1::2], strict=True)]


def adam(task: Task, epochs: int, batch_size: int, learning_rate: float) -> Job:
    """Train from the starting weights, on slices of the shuffled data with no data loader."""
    X, y = torch.from_numpy(task.X), torch.from_numpy(task.y)

    def run() -> Fit:
        model = network(task)
        optimiser = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
        for _ in range(epochs):
            order = torch.randperm(len(X))
            batches = zip(X[order].split(batch_size), y[order].split(batch_size), strict=True)
            for inputs, targets in batches:
                optimiser.zero_grad()
                torch.nn.functional.mse_loss(model(inputs), targets).backward()
                optimiser.step()
        return Fit(layers_of(model), epochs)

    return Job(run)


def save_and_load(task: Task, path: Path) -> Job:
    """Write the weights to disk, as durably as fastbp does, and read them back into the model."""
    model = network(task)

    def run() -> None:
        with path.open("wb") as file:
            torch.save(model.state_dict(), file)
            file.flush()
            os.fsync(file.fileno())
        model.load_state_dict(torch.load(path))

    return Job(run)
