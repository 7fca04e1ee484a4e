"""A network as one operation in PyTorch's autograd, here under a quantile loss."""

from typing import Any

import numpy as np
import torch

import fastbp


class NetworkFunction(torch.autograd.Function):
    """``net.predict(X)`` at `weights`, differentiable for X and the weights."""

    @staticmethod
    def forward(ctx: Any, X: torch.Tensor, weights: torch.Tensor, net: fastbp.Network) -> Any:
        ctx.net = net
        ctx.save_for_backward(X, weights)
        net.weights = weights.detach().numpy()
        return torch.from_numpy(net.predict(X.detach().numpy()))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dy: torch.Tensor) -> Any:
        X, weights = ctx.saved_tensors
        ctx.net.weights = weights.numpy()  # another call may have changed them since
        weight_gradient, input_gradient = ctx.net.backward(X.numpy(), dy.numpy())
        return torch.from_numpy(input_gradient), torch.from_numpy(weight_gradient), None


random = np.random.default_rng(0)
X = torch.from_numpy(random.uniform(0, 3, (1000, 1)))
y = X.sin() + 0.1 * X * torch.from_numpy(random.standard_normal((1000, 1)))

net = fastbp.Network([1, 8, 1])
net.set_scaling(X.numpy(), y.numpy())
weights = torch.tensor(net.weights, requires_grad=True)
torch.autograd.gradcheck(NetworkFunction.apply, (X[:5].clone().requires_grad_(), weights, net))

optimiser = torch.optim.Adam([weights], lr=0.02)
for _ in range(400):
    optimiser.zero_grad()
    residuals = y - NetworkFunction.apply(X, weights, net)
    torch.maximum(0.9 * residuals, -0.1 * residuals).mean().backward()
    optimiser.step()
net.weights = weights.detach().numpy()

print(f"The 90% quantile lies above {np.mean(net.predict(X.numpy()) > y.numpy()):.3f} of the rows.")
