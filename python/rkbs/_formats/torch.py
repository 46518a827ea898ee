"""A network as a PyTorch module that does not need this library."""

import torch

from .network import Network


def module(network: Network) -> torch.nn.Module:
    """Traced into PyTorch's own operations, so that it pickles, scripts and exports alone."""
    return torch.fx.symbolic_trace(_Blocks(network))


class _Blocks(torch.nn.Module):
    """It computes in its own precision, float64 unless changed, whatever that of its input."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("input_shift", torch.tensor(network.input_shift))
        self.register_buffer("input_scale", torch.tensor(network.input_scale))
        for layer, (W, b) in enumerate([*network.hidden, network.output]):
            self.register_parameter(f"weight_{layer}", torch.nn.Parameter(torch.tensor(W)))
            self.register_parameter(f"bias_{layer}", torch.nn.Parameter(torch.tensor(b)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        network, depth = self.network, len(self.network.hidden)
        h = (x.type_as(self.input_shift) - self.input_shift) / self.input_scale
        for layer in range(depth):
            W, b = self._layer(layer)
            z = torch.einsum("noi,...ni->...no" if layer else "noi,...i->...no", W, h) + b
            h = network.activate(torch, z)
        y = torch.nn.functional.linear(h.flatten(-2) if depth else h, *self._layer(depth))
        return y.squeeze(-1) if network.vector else y

    def _layer(self, layer: int) -> tuple[torch.Tensor, torch.Tensor]:
        return getattr(self, f"weight_{layer}"), getattr(self, f"bias_{layer}")
