"""A blend of networks as a PyTorch module that does not need this library."""

from collections.abc import Sequence

import torch

from .._formats.torch import Blocks, Ops
from .encoding import Column, ExportedPart, expanded, total


def blend_module(
    columns: Sequence[Column], terms: Sequence[ExportedPart], ordered: bool
) -> torch.nn.Module:
    """A module that takes one number for each column, and sorts its outputs if `ordered`."""
    return torch.fx.symbolic_trace(_Sum(columns, terms, ordered))


class _Sum(torch.nn.Module):
    def __init__(
        self, columns: Sequence[Column], terms: Sequence[ExportedPart], ordered: bool
    ) -> None:
        super().__init__()
        self.columns, self.terms, self.ordered = columns, terms, ordered
        self.parts = torch.nn.ModuleList(Blocks(term.network) for term in terms)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        bases = expanded(Ops(), self.columns, x.type_as(self.parts[0].input_shift))
        y = total(Ops(), self.terms, self.parts, bases)
        return torch.sort(y, -1)[0] if self.ordered else y
