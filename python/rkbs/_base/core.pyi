# The types of cpp/bindings/core.cpp. The C++ headers say what each call does.
from collections.abc import Callable, Sequence
from typing import TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

_Array: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.intp]
_Points: TypeAlias = tuple[_Array, _Array, _Indices]
_Atoms: TypeAlias = tuple[_Array, _Array, _Array]
_Task: TypeAlias = tuple[int, int, int, float, bool]

BATCH: int
KNEE: float
NORMAL_TAIL: list[float]
SPLINE_TERMS: int
compiler: str
eigen: tuple[int, int, int]
openmp: int

class Control:
    parallel_seconds: float
    def __init__(
        self, threads: int, seconds: float, poll: Callable[[], bool], shared: bool, /
    ) -> None: ...

def available_threads() -> int: ...

class Weight:
    def log_value(self, n: _Array, /) -> _Array: ...
    def best_output(self, n: _Array, /) -> _Array: ...

class Gaussian(Weight):
    def __init__(self, scale: float, /) -> None: ...

class Polynomial(Weight):
    def __init__(self, power: float, scale: float, /) -> None: ...

class Spline:
    def __init__(self, pieces: _Array, bits: int, /) -> None: ...

class Radial(Weight):
    def __init__(self, logarithm: Spline, unit: float, decay: float, /) -> None: ...

class Activation:
    @overload
    def __init__(self, name: str, leak: float, /) -> None: ...
    @overload
    def __init__(self, spline: Spline, growth: float, /) -> None: ...

class Space:
    layer_radius: float
    rectified: bool
    proof_dimension: int
    provable: bool
    def __init__(
        self,
        inputs: int,
        widths: Sequence[int],
        outputs: int,
        activation: Activation,
        weight: Weight,
        scales: Sequence[float],
        monotone: Sequence[int],
        /,
    ) -> None: ...
    def reflected_into_cone(self, thetas: _Array, /) -> _Array: ...

class Expansion:
    def __init__(
        self,
        space: Space,
        thetas: _Array,
        coefficients: _Array,
        intercept: _Array,
        output_scale: _Array,
        slope: _Array,
        /,
    ) -> None: ...
    def values(self, X: _Array, control: Control, /) -> _Array: ...
    def jacobian(self, X: _Array, control: Control, /) -> _Array: ...

class Ramps:
    def __init__(
        self,
        source: _Indices,
        missing: _Array,
        offset: _Array,
        low: _Array,
        width: _Array,
        height: _Array,
        softness: float,
        /,
    ) -> None: ...
    def values(self, X: _Array, /) -> _Array: ...

class Blend:
    def __init__(self, parts: Sequence[tuple[Ramps, Expansion, int]], /) -> None: ...
    def values(self, X: _Array, control: Control, /) -> _Array: ...
    def jacobian(self, X: _Array, control: Control, /) -> _Array: ...

def row_span(X: _Array, most: int, control: Control, /) -> tuple[_Array, _Array] | None: ...
def kernel(space: Space, X: _Array, thetas: _Array, out: _Array, control: Control, /) -> None: ...
def all_within(A: _Array, largest: float, /) -> bool: ...

class Tiles:
    def __init__(self, X: _Array, control: Control, /) -> None: ...

class DualFunction:
    def __init__(self, space: Space, x: Tiles, C: _Array, /) -> None: ...
    def values(self, thetas: _Array, control: Control, /) -> _Array: ...
    def differentiate(self, thetas: _Array, out: _Array, control: Control, /) -> _Array: ...

class SearchBudget:
    height: float
    rough: bool
    def __init__(
        self,
        starts: int,
        finalists: int,
        height: float,
        accuracy: float,
        rough: bool = ...,
        turn: int = ...,
    ) -> None: ...

class Persistence:
    def __init__(self, least: int, patience: int, rise: float, cutoff: float) -> None: ...

class PeakFinder:
    def __init__(self, workspace: Workspace, /) -> None: ...
    def jaggedness(self, C: _Array, height: float, /) -> float: ...
    def find(
        self,
        C: _Array,
        parents: _Array,
        revisits: _Array,
        frontier: Sequence[_Points],
        budget: SearchBudget,
        persistence: Persistence | None,
        key: int,
        control: Control,
        scatter: Callable[[_Array, list[_Task]], list[_Points]] | None,
        /,
    ) -> tuple[_Points, list[_Points], tuple[int, int, int, int, int, int]]: ...
    def explore(
        self, C: _Array, height: float, parents: _Array, task: _Task, control: Control, /
    ) -> _Points: ...

def sample(space: Space, X: _Array, key: int, count: int, control: Control, /) -> _Array: ...

class Archive:
    def __init__(self, workspace: Workspace, /) -> None: ...
    def __len__(self) -> int: ...
    def add(self, thetas: _Array, control: Control, /) -> None: ...
    def highest(self, C: _Array, count: int, control: Control, /) -> _Array: ...

class Loss:
    @overload
    def __init__(
        self,
        name: str,
        Y: _Array,
        weights: _Array,
        parameter: float,
        sides: _Array,
        multiplier: _Array,
        proximal: float,
        /,
    ) -> None: ...
    @overload
    def __init__(self, function: Callable[[_Array], tuple[float, _Array]], /) -> None: ...
    @staticmethod
    def quantiles(
        Y: _Array, weights: _Array, levels: _Array, multiplier: _Array, proximal: float, /
    ) -> Loss: ...
    def surrogate(self, Z: _Array, /) -> tuple[float, _Array]: ...
    def hessian(self, Z: _Array, damping: float, /) -> tuple[_Array, _Array, bool]: ...
    def value(self, Z: _Array, /) -> float: ...
    def dual_value(self, C: _Array, /) -> float: ...
    def shifted(self, offset: _Array, /) -> Loss: ...
    def stacked(self, rows: int, second: Loss, /) -> Loss: ...

class Slide:
    def __init__(
        self, evaluations: int, smoothing: float, tolerance: float, single: bool, /
    ) -> None: ...

_Objective = tuple[Loss, float, bool]

class Operator:
    @overload
    def __init__(self, dense: _Array, /) -> None: ...
    @overload
    def __init__(
        self, points: int, starts: _Indices, columns: _Indices, entries: _Array, /
    ) -> None: ...

class Workspace:
    def __init__(
        self, space: Space, X: _Array, operator: Operator | None, unpenalised: _Array, /
    ) -> None: ...
    def on_points(self, C: _Array, /) -> _Array: ...
    def balanced(self, loss: Loss, C: _Array, /) -> _Array: ...
    def observe_atoms(self, thetas: _Array, out: _Array, control: Control, /) -> None: ...
    def predict(self, atoms: _Atoms, control: Control, /) -> _Array: ...
    def price(self, C: _Array, thetas: _Array, control: Control, /) -> _Array: ...
    def align(self, C: _Array, thetas: _Array, control: Control, /) -> tuple[_Array, _Array]: ...
    def estimated_heights(self, C: _Array, thetas: _Array, control: Control, /) -> _Array: ...
    def leaders(self, thetas: _Array, radius: float, control: Control, /) -> _Indices: ...
    def refit(
        self,
        objective: _Objective,
        atoms: _Atoms,
        steps: int,
        tolerance: float,
        control: Control,
        /,
    ) -> _Atoms: ...
    def slide(
        self, objective: _Objective, atoms: _Atoms, settings: Slide, control: Control, /
    ) -> _Atoms: ...
    def slide_gain(
        self,
        objective: _Objective,
        atoms: _Atoms,
        smoothing: float,
        move: _Array,
        control: Control,
        /,
    ) -> tuple[float, _Array]: ...
    def thin(self, atoms: _Atoms, control: Control, /) -> _Atoms: ...

def exchange(
    columns: _Array, candidates: _Indices, threshold: float, control: Control, /
) -> tuple[_Array, _Indices]: ...

class Verdict:
    proved: bool
    peaks: _Array
    cells: int

def decide(
    space: Space,
    X: _Array,
    C: _Array,
    level: float,
    cutoff: float,
    cells: int,
    control: Control,
    /,
) -> Verdict: ...
def enclose(
    space: Space, X: _Array, C: _Array, centre: _Array, radius: _Array, level: float, /
) -> float: ...
