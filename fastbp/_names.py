"""The names that users give, in the order of the enums in csrc/."""

ACTIVATIONS = ("linear", "tanh", "logistic", "relu", "softplus", "silu", "sin")
OUTPUTS = ("linear", "logistic", "softmax")
LOSSES = ("squared", "huber", "cross_entropy")
