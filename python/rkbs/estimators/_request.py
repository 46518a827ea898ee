"""Checking an estimator's parameters, and turning them into the `Request` for a fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base import checks
from .._base.checks import Array
from .._space.space import Space
from ._candidates.catalogue import choice_from, networks
from ._candidates.process import ProcessCandidate
from ._candidates.protocol import Candidate, Choice
from ._fitting import Request
from ._selection.comparison import Plan


def parse_request(parameters: Mapping[str, Any], only_numbers: bool, monotone: bool) -> Request:
    """Checks the parameters, and lists the candidates that they leave open.

    Args:
        parameters: The estimator's parameters, by name.
        only_numbers: Whether the data and the loss allow the result to be an Expansion. X must then
            be an array of numbers with no missing values.
        monotone: Whether any column has a monotonic constraint.
    """
    lam, scale, max_atoms = (parameters[name] for name in ("lam", "scale", "max_atoms"))
    lam = None if lam is None else checks.number("lam", lam)
    scale = None if scale is None else checks.number("scale", scale)
    max_atoms = None if max_atoms is None else checks.integer("max_atoms", max_atoms, 1)
    direct = lam is not None and scale is not None
    solve = checks.flag("refit", parameters["refit"]) or direct
    single, activation = solve or max_atoms is not None, parameters["activation"]
    automatic = activation == "auto"
    widths = tuple(Space(1, 1, parameters["widths"], "tanh" if automatic else activation).widths)
    if monotone and not automatic:
        # This raises an error if the activation is not monotone.
        Space(1, activation=activation, monotone=[1])
    as_expansion = only_numbers and single
    candidates: list[Candidate] = [*networks(activation, scale, widths, as_expansion, monotone)]
    if automatic and not (single or lam or scale or monotone):
        candidates.append(ProcessCandidate())
    plan = Plan(candidates, lam, single, try_successor=not single)
    recipe = None if parameters["recipe"] is None else _recipe(parameters["recipe"], plan, direct)
    return Request(
        plan, recipe, direct, solve, max_atoms, checks.number("tol", parameters["tol"], 0, 1)
    )


def _recipe(recipe: Any, plan: Plan, direct: bool) -> list[tuple[Choice, Array]]:
    """Reads the members of a recipe, each with its weights in the blend.

    It raises a ValueError if the recipe is damaged, or if a comparison under `plan` could not have
    chosen these members.
    """
    try:
        members = [
            (choice_from(each), checks.real_array("a weight", each["weight"]))
            for each in recipe["members"]
        ]
        if not members or not all(np.ndim(w) == 1 and w.min() >= 0 for _, w in members):
            raise ValueError("it has no members, or their weights are damaged")
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"recipe must come from best_params_ of this release ({error!r})."
        ) from None
    offered = all(_is_offered(choice, plan) for choice, _ in members)
    if direct or not offered or (plan.single and len(members) > 1):
        raise ValueError(
            "recipe was made for another kind of X, or for other values of lam, scale, widths, "
            "activation, monotonic_cst, refit or max_atoms. Pass the rest of best_params_ with it, "
            "or pass recipe=None to compare anew."
        )
    return members


def _is_offered(choice: Choice, plan: Plan) -> bool:
    """Whether a comparison under `plan` could have made this choice."""
    candidate = choice.candidate
    if candidate.baseline:
        return any(each.kind == candidate.kind for each in plan.candidates)
    if plan.lam and choice.lams[-1] != plan.lam:
        return False
    source = getattr(candidate, "source", None)
    if source and plan.try_successor:
        return source.candidate == plan.candidates[0]
    return candidate in plan.candidates
