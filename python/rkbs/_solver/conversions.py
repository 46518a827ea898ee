"""Conversions between the solver's functions and duals and the user's.

The solver searches `Problem.narrow`, a space that may have fewer units than the user's
`Problem.wide`. It may also project the inputs onto the span of the rows (`Problem.basis`), subtract
the constant `Problem.level` from the targets, and drop the rows of weight 0. In the names here,
*given* means as the user gave it.
"""

from dataclasses import replace

import numpy as np

from .._base import checks
from .._base.checks import Array
from .._function.convert import narrowed, unsigned
from .._function.expansion import Expansion, is_scaled, needs_on
from .._space.kernel import Kernel
from .._space.space import space_of
from .._space.workspace import Workspace
from .problem import Atoms, Problem


def atoms_of(problem: Problem, start: Expansion | None) -> Atoms:
    """Converts a user's `start` to the solver's atoms. None gives a constant function."""
    if start is None:
        return Atoms(problem.narrow.no_atoms, np.zeros(0), _first_intercept(problem))
    if not isinstance(start, Expansion):
        raise ValueError(
            f"start must be an Expansion, such as solution.function, got {type(start)}."
        )
    if is_scaled(start):
        raise ValueError(
            "start scales its inputs or outputs, as an estimator's function does. Pass "
            "Expansion(f.space, f.thetas, f.coefficients), and scale the data as f does."
        )
    start = start.embed(problem.space)
    atoms = unsigned(problem.wide, start.thetas, start.coefficients)
    if problem.narrow.widths != problem.wide.widths:
        atoms = narrowed(problem.wide, *atoms)
    if problem.basis is not None:
        thetas = _first_layer_times(problem.wide.narrow, atoms[0], problem.basis.T)
        # The projection changes an atom's weight rho, so its coefficient is rescaled to keep its
        # values on the rows.
        factors = np.exp(problem.wide.narrow.log_rho(atoms[0]) - problem.narrow.log_rho(thetas))
        atoms = thetas, atoms[1] * factors
    return Atoms(*atoms, _intercept_of(problem, start)).alive()


def function_of(problem: Problem, atoms: Atoms) -> Expansion:
    """Returns the atoms as an Expansion in the user's space, with `level` added back.

    The precision that the function needs is judged before the atoms are padded with zeros to
    the user's widths, since that is cheaper.
    """
    intercept, slope = affine_terms(problem, atoms)
    used = atoms.coefficients != 0
    kernel, thetas = _on_given_inputs(problem, atoms.thetas)
    unpadded = Expansion(
        space_of(kernel), thetas[used], atoms.coefficients[used], intercept, slope=slope
    )
    needs = needs_on(unpadded, problem.X if problem.basis is None else problem.given_X)
    thetas = problem.wide.padded(kernel.unpack(thetas))
    return Expansion(
        problem.space,
        thetas,
        atoms.coefficients,
        intercept,
        slope=slope,
        vector=problem.vector,
        _needs=needs,
    )


def user_thetas(problem: Problem, thetas: Array) -> Array:
    """Converts thetas of the narrow space to thetas of the user's space."""
    kernel, thetas = _on_given_inputs(problem, thetas)
    return problem.wide.padded(kernel.unpack(thetas))


def on_given_rows(problem: Problem) -> Problem:
    """Returns a copy of the problem whose inputs are all of the user's points, with no operator.

    Its Y no longer matches those inputs, so it serves only to evaluate and search dual functions.
    """
    X = problem.given_X
    if problem.basis is not None:
        X = np.einsum("ji,ki->jk", X, problem.basis)
    return replace(problem, workspace=Workspace(problem.narrow, X), stack=None)


def _first_intercept(problem: Problem) -> Array:
    """The intercept whose predictions come closest to a constant that suits the loss."""
    constant = problem.loss.first_intercept(problem.Y[problem.loss_rows], problem.vector)
    if not problem.intercept:
        return np.zeros_like(constant)
    if problem.is_plain:
        return constant
    wanted = np.broadcast_to(constant, problem.Y[problem.loss_rows].shape) - problem.offset_or_zero
    return np.linalg.lstsq(problem.unpenalised[problem.loss_rows], wanted)[0].astype(float).ravel()


def _intercept_of(problem: Problem, f: Expansion) -> Array:
    """Returns the part of f's intercept and slope that the problem leaves unpenalised."""
    constant = f.intercept - problem.level if problem.intercept else np.zeros_like(f.intercept)
    if not problem.intercept_basis:
        return constant
    terms = np.vstack([constant, f.slope.T]) if problem.intercept_basis.linear else constant[None]
    return np.einsum("ai,ik->ak", problem.intercept_basis.to_coordinates, terms).ravel()


def affine_terms(problem: Problem, atoms: Atoms) -> tuple[Array, Array | float]:
    """The intercept and the slope of the function that the user gets."""
    if not problem.intercept_basis:
        return atoms.intercept + problem.level, 0.0
    coordinates = atoms.intercept.reshape(-1, problem.space.outputs)
    terms = np.einsum("ia,ak->ik", problem.intercept_basis.to_terms, coordinates)
    slope = terms[1:].T if problem.intercept_basis.linear else 0.0
    return terms[0] + problem.level, slope


def _on_given_inputs(problem: Problem, thetas: Array) -> tuple[Kernel, Array]:
    """Returns the narrow kernel and these thetas, with any reduction of the inputs undone."""
    if problem.basis is None:
        return problem.narrow, thetas
    kernel = replace(problem.narrow, inputs=problem.space.inputs)
    return kernel, _first_layer_times(problem.narrow, thetas, problem.basis)


def user_dual(problem: Problem, C: Array) -> Array:
    """A dual in the shape and the units of the user's Y, with zeros for rows of no weight."""
    full = np.zeros(
        (problem.stack.observations if problem.stack else len(problem.given_X), C.shape[1])
    )
    scaled = C * problem.stack.scales[:, None] if problem.stack else C
    np.add.at(full, problem.rows, scaled[problem.loss_rows])
    return _as_given(problem, full)


def constraint_duals(problem: Problem, C: Array) -> tuple[Array, ...]:
    """Splits off from a dual the multipliers of each of the user's constraints."""
    duals = problem.stack.constraint_duals(C) if problem.stack else ()
    return tuple(_as_given(problem, each) for each in duals)


def dual_on_given_points(problem: Problem, C: Array) -> Array:
    """Returns the dual with a row for each of `Problem.given_X`."""
    return problem.on_points(C) if problem.stack else user_dual(problem, C).reshape(-1, C.shape[1])


def _as_given(problem: Problem, values: Array) -> Array:
    return checks.frozen(values[:, 0] if problem.vector else values)


def _first_layer_times(kernel: Kernel, thetas: Array, matrix: Array) -> Array:
    """Returns the thetas with their first layer's weights multiplied by this matrix.

    The product uses einsum, which starts no threads, unlike BLAS.
    """
    (W, b), *rest = kernel.unpack(thetas)
    layers = [(np.einsum("nui,ij->nuj", W, matrix), b), *rest]
    return replace(kernel, inputs=matrix.shape[1]).pack(layers)
