import numpy as np
import pytest
from helpers import assert_close, tolerance_for
from portable import NETWORKS, far_from_zero, model_and_rows

from fastbp.convert import from_torch, to_torch

torch = pytest.importorskip("torch", reason="needs PyTorch: pip install '.[torch]'")
nn = torch.nn


def run(module, X):
    return module.eval()(torch.from_numpy(X)).detach().numpy()


def twice(layer):
    return [layer, nn.Tanh(), layer]


CHAINS = {
    "plain": lambda: [nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 4), nn.SiLU(), nn.Linear(4, 2)],
    "idle layers": lambda: [
        nn.Flatten(),
        nn.Linear(3, 5),
        nn.Dropout(),
        nn.Identity(),
        nn.Sigmoid(),
    ],
    "nested": lambda: [nn.Sequential(nn.Linear(3, 4, bias=False), nn.Softplus()), nn.Linear(4, 1)],
    "softmax": lambda: [nn.Linear(3, 4), nn.Linear(4, 3), nn.Softmax(dim=1)],
    "bare functions": lambda: [nn.Tanh(), nn.Linear(3, 4), nn.ReLU(), nn.Sigmoid(), nn.Tanh()],
    "shared layer": lambda: twice(nn.Linear(3, 3)),
}


@pytest.mark.parametrize("name", CHAINS)
def test_from_torch(name, dtype):
    torch.manual_seed(0)
    module = nn.Sequential(*CHAINS[name]()).to(getattr(torch, dtype))
    X = np.random.default_rng(0).standard_normal((20, 3)).astype(dtype)
    net = from_torch(module)
    assert net.dtype == dtype
    wanted = run(module, X)
    for parameter in module.parameters():
        parameter.data.zero_()
    assert_close(net.predict(X), wanted, tolerance_for(dtype))


@pytest.mark.parametrize("name", NETWORKS)
def test_to_torch_and_back(name, dtype):
    net, X = model_and_rows(name, dtype)
    stream = torch.get_rng_state()
    module = to_torch(net)
    assert torch.equal(stream, torch.get_rng_state())
    assert all(parameter.requires_grad for parameter in module.parameters())
    assert_close(run(module, X), net.predict(X), tolerance_for(dtype))
    assert_close(from_torch(module).predict(X), net.predict(X), tolerance_for(dtype))


def test_a_plain_network_needs_only_pytorchs_layers():
    module = to_torch(model_and_rows("small")[0])
    assert list(map(type, module)) == [nn.Linear, nn.Tanh, nn.Linear]


def test_a_large_offset_costs_float32_no_digits():
    net, X = far_from_zero("float32")
    assert_close(run(to_torch(net), X), net.predict(X), 2e-6)
    assert_close(from_torch(to_torch(net)).predict(X), net.predict(X), 2e-6)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def hooked():
    layer = nn.Linear(3, 3)
    layer.register_forward_hook(lambda module, x, y: 2 * y)
    return layer


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (nn.GELU, r"Layer 1, GELU"),
        (lambda: nn.Sequential(nn.Tanh(), nn.BatchNorm1d(3)), r"Layer 1\.1, BatchNorm1d"),
        (lambda: nn.Softplus(beta=2), "beta=1"),
        (lambda: nn.Softmax(dim=1), "must come last"),
        (lambda: Doubled(3, 3), "Doubled"),
        (hooked, "hooks"),
    ],
)
def test_an_unsupported_layer_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        from_torch(nn.Sequential(nn.Linear(3, 3), make(), nn.Linear(3, 1)))


def test_other_objects_are_refused():
    with pytest.raises(TypeError, match="not LSTM"):
        from_torch(nn.LSTM(2, 2))
    with pytest.raises(ValueError, match="no Linear"):
        from_torch(nn.Sequential(nn.Tanh()))
    with pytest.raises(TypeError, match="members"):
        to_torch(model_and_rows("ensemble")[0])
