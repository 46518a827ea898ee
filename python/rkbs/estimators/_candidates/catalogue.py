"""The network candidates that a fit compares, and the reading of a candidate from a recipe."""

from typing import Any

from ..._base import checks
from .._gaussian.prior import KERNELS
from .network import ENCODINGS, NetworkCandidate
from .process import ProcessCandidate
from .protocol import Candidate, Choice

# These are the default networks, each as an encoding, an activation and a scale. Saturating units
# such as tanh fit sharp features at a large scale, and silu fits trends and interactions.
_AUTOMATIC = (
    ("plain", "tanh", 6.0),
    ("steps", "tanh", 6.0),
    ("screened", "silu", 6.0),
    ("pieces", "tanh", 6.0),
)
# These networks are the defaults if the fitted function must be an `Expansion`. Their encodings
# only shift and scale the columns.
_STRAIGHT = (
    ("straight", "tanh", 6.0),
    ("straight screened", "tanh", 6.0),
    ("straight", "silu", 3.0),
)
# A monotone model needs an activation that never decreases, so it takes the most similar such one.
_INCREASING = {"silu": "softplus"}
# These scales are tried if the user gives an activation but no scale. They reach from nearly linear
# units to steps. The first is tried with every encoding, and the others with the first encoding.
_SCALES = (3.0, 1.5, 6.0)


def networks(
    activation: Any, scale: float | None, widths: tuple[int, ...], straight: bool, monotone: bool
) -> list[NetworkCandidate]:
    """Returns the network candidates that agree with the estimator's arguments.

    The first candidate is the fallback, which is fitted even if no time is left for the others.
    `straight` says whether the fitted function must be an `Expansion`.
    """
    usual: tuple[tuple[str, str, float], ...] = _STRAIGHT if straight else _AUTOMATIC
    if monotone:
        usual = tuple((name, _INCREASING.get(unit, unit), each) for name, unit, each in usual)
    if activation == "auto" and scale is None:
        return [NetworkCandidate(*each, widths, narrowing=not straight) for each in usual]
    activation = "tanh" if activation == "auto" else activation
    scales = (scale,) if scale else _SCALES
    pairs = [(name, scales[0]) for name, _, _ in usual] + [(usual[0][0], each) for each in scales]
    return [NetworkCandidate(name, activation, each, widths) for name, each in dict.fromkeys(pairs)]


def choice_from(data: dict[str, Any]) -> Choice:
    """Returns the choice that `Choice.as_data` wrote, even after a round trip through JSON."""
    lams = tuple(checks.number("lams", lam) for lam in data["lams"])
    if not lams:
        raise ValueError("it has no lams")
    rows = data["rows"] and checks.integer("rows", data["rows"], 1)
    return Choice({"network": _network, "process": _process}[data["kind"]](data), lams, rows)


def _network(data: dict[str, Any]) -> Candidate:
    if data["encoding"] not in ENCODINGS:
        raise ValueError(f"it has the encoding {data['encoding']!r}")
    source = choice_from(data["source"]) if data["encoding"] == "metric" else None
    given = (data["encoding"], data["activation"], data["scale"])
    return NetworkCandidate(*given, tuple(data["widths"]), bool(data["narrowing"]), source)


def _process(data: dict[str, Any]) -> Candidate:
    forms = tuple(
        (int(sign), kernel, tuple(scales), noise, shares and tuple(shares), gradient_noise)
        for sign, kernel, scales, noise, shares, gradient_noise in data["forms"]
    )
    if not forms or any(kernel not in KERNELS for _, kernel, *_ in forms):
        raise ValueError("it has no known kernel")
    return ProcessCandidate(forms, bool(data["values_alone"]))
