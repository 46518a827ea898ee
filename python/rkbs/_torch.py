"""An Expansion as a PyTorch module."""

import torch

from .expansion import Expansion


class BlockNetwork(torch.nn.Module):
    """Atoms side by side: hidden layer l of atom n has the matrix weights[l][n].

    Coefficients and the weight rho are folded into the output layer. The module computes in its own
    precision, float64 unless changed, whatever that of its input.
    """

    def __init__(self, f: Expansion) -> None:
        super().__init__()
        hidden, (V, bias) = f._blocks()
        self.register_buffer("input_shift", torch.tensor(f.input_shift))
        self.register_buffer("input_scale", torch.tensor(f.input_scale))
        self.weights = torch.nn.ParameterList(torch.tensor(W) for W, _ in hidden)
        self.biases = torch.nn.ParameterList(torch.tensor(b) for _, b in hidden)
        self.output_weight = torch.nn.Parameter(torch.tensor(V))
        self.output_bias = torch.nn.Parameter(torch.tensor(bias))
        name, slope = f.space._activation
        self.activation = {
            "relu": torch.nn.ReLU(),
            "leaky_relu": torch.nn.LeakyReLU(slope),
            "sigmoid": torch.nn.Sigmoid(),
            "tanh": torch.nn.Tanh(),
            "silu": torch.nn.SiLU(),
            "softplus": torch.nn.Softplus(threshold=40),
        }[name]
        self.vector = f.vector

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        h = (x.to(self.output_bias.dtype) - self.input_shift) / self.input_scale
        for layer, (W, b) in enumerate(zip(self.weights, self.biases, strict=True)):
            h = self.activation(
                torch.einsum("noi,...ni->...no" if layer else "noi,...i->...no", W, h) + b
            )
        if self.weights:
            h = h.flatten(-2)
        y = torch.nn.functional.linear(h, self.output_weight, self.output_bias)
        return y[..., 0] if self.vector else y
