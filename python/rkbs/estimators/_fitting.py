"""Fitting the final models of a study: the members of a blend, or one solved problem."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from .._tabular.error_model import ErrorModel
from ..solution import Solution
from ._candidates.network import Network
from ._candidates.protocol import Choice, Model, Stage
from ._data.folds import Fold
from ._data.study import Study
from ._selection.comparison import Plan, Selection, replay_recipe
from ._selection.time_budget import PHASE_SHARE, within_time
from ._solving import Solver
from ._tasks.workers import Workers
from ._uncertainty.intervals import learned_error_model, updated_error_model

# A blend has about this many models. More would slow down each prediction, and would hardly reduce
# its variance.
_BLEND_MODELS = 10
# The final models draw their random numbers from this stream. A path uses the number of each step
# as its stream, and no path has this many steps.
_FINAL_STREAM = 1000


class Request(NamedTuple):
    """The estimator's parameters, checked."""

    plan: Plan
    # The members and their weights, if a recipe was given.
    recipe: list[tuple[Choice, Array]] | None
    direct: bool  # Whether `lam` and `scale` are both given, so that nothing is compared.
    solve: bool  # Whether a single network is to be solved to `tol`.
    max_atoms: int | None
    tol: float


class Member(NamedTuple):
    """One model of a blend, with the `lam` at which it is trained."""

    model: Model
    lam: float
    weight: Array  # Its weight in the blend, for each output.


class Fit(NamedTuple):
    """The final models, with what is known of their errors and their convergence."""

    members: list[Member]
    complete: bool = True  # Whether the time was enough for the whole fit.
    error_model: ErrorModel | None = None  # Only a cross-validated regressor has one.
    solution: Solution | None = None  # It is set if one problem was solved, and not then pruned.
    status: str = "converged"


def select_and_fit(
    study: Study, request: Request, workers: Workers
) -> tuple[Fit, Selection | None]:
    """Chooses the members by cross-validation, and fits them to all rows.

    A recipe names the members, which then only need training. If `lam` and `scale` are both given,
    that one problem is solved, and the returned selection is None.
    """
    if request.direct:
        return _direct(study, request, workers), None
    limited = workers.with_time_share(PHASE_SHARE if request.plan.single else 1)
    comparing = limited.with_time_share(PHASE_SHARE).with_progress_span(0, 0.6)
    if request.recipe:
        selection, complete = replay_recipe(study, request.recipe, comparing), True
    else:
        selection, complete = within_time(study, request.plan, comparing)
    finishing = limited.with_time_share(PHASE_SHARE).with_progress_span(0.6, 0.9)
    members = _on_all_rows(
        selection.study, _starting_members(selection, request.plan), Stage.FINISHING, finishing
    )
    error_model = None
    if not study.targets.loss.labels:
        factors = _balancing_factors(study, members, limited.budget)
        error_model = learned_error_model(
            selection.scaled_by(factors), limited.with_progress_span(0.9, 1)
        )
    fit = Fit(members, complete and not limited.budget.expired, error_model)
    return _solved_and_pruned(study, fit, request, workers.budget), selection


def continued(study: Study, fit: Fit, growth: float, request: Request, workers: Workers) -> Fit:
    """Trains the members of an earlier fit further on new data, for a warm start.

    `growth` is the new total weight of the rows divided by the earlier total. Unless the user gave
    `lam`, each member's `lam` grows as its square root, as in `Study.lam_factor`.
    """
    factor = 1.0 if request.plan.lam else math.sqrt(growth)
    members = [member._replace(lam=member.lam * factor) for member in fit.members]
    if not request.solve:
        members = _on_all_rows(study, members, Stage.UPDATING, workers)
    fit = Fit(
        members,
        not workers.budget.expired,
        fit.error_model and updated_error_model(fit.error_model, study),
    )
    return _solved_and_pruned(study, fit, request, workers.budget)


def rescaled_to_total(study: Study, fit: Fit, budget: Budget) -> tuple[Fit, Array | float]:
    """Under a log link, rescales the fit so that its training predictions add up to the targets.

    This is known as the balance property. The function returns the rescaled fit and the factor for
    each output. Under any other link, the factor is 1.
    """
    factors = _balancing_factors(study, fit.members, budget)
    members = [member._replace(weight=member.weight * factors) for member in fit.members]
    return fit._replace(members=members), factors


def _balancing_factors(study: Study, members: list[Member], budget: Budget) -> Array | float:
    """Returns the total of the targets divided by the total of the predictions, for each output.

    Only under the Poisson loss does the best intercept make the two totals equal. Under the gamma
    and Tweedie losses, the penalty shrinks the large means, and the predicted total falls short.
    """
    if not study.targets.loss.logarithmic:
        return 1.0
    seen, rows = study.as_predicted(), study.whole
    Z = np.sum([weight * model.predict(seen, rows, budget) for model, _, weight in members], axis=0)
    totals = (np.einsum("j,jk", rows.weights, each) for each in (study.table.Y[rows.rows], Z))
    return np.divide(*totals)


def members_of(selection: Selection, fold: int) -> list[Member]:
    """Returns the blend's members as they were trained on one fold."""
    return [
        Member(path.best_trials[fold].model, path.choice.lams[path.best], weight)
        for path, weight in selection.chosen
    ]


def _starting_members(selection: Selection, plan: Plan) -> list[Member]:
    """Picks the fold models that go on to train on all rows.

    A network contributes the models of several folds, in proportion to its weight in the blend, and
    they share that weight equally. A baseline contributes one model, which starts unfitted.
    """
    members: list[Member] = []
    total = sum(weight.mean() for _, weight in selection.chosen)
    for path, weight in selection.chosen:
        lam, models = plan.lam or path.choice.lams[path.best], path.best_trials
        if path.baseline:
            afresh = path.choice.candidate.unfitted(selection.study, None, Budget(1))
            members.append(Member(afresh, lam, weight))
            continue
        wanted = 1 if plan.single else round(_BLEND_MODELS * weight.mean() / total)
        count = int(np.clip(wanted, 1, len(models)))
        # The folds are taken in rotation, so that the candidates do not all use the first ones.
        chosen = [models[(len(members) + n) % len(models)].model for n in range(count)]
        members += [Member(model, lam, weight / count) for model in chosen]
    return members


def _on_all_rows(
    study: Study, members: list[Member], stage: Stage, workers: Workers
) -> list[Member]:
    tasks = [(study, member, stage, (_FINAL_STREAM, n)) for n, member in enumerate(members)]
    return workers.map(_member_fitted, tasks)


def _member_fitted(
    study: Study, member: Member, stage: Stage, stream: tuple[int, ...], budget: Budget
) -> Member:
    model = member.model.fitted(study, study.whole, member.lam, stage, stream, budget)
    return member._replace(model=model)


def _direct(study: Study, request: Request, workers: Workers) -> Fit:
    """Solves the one problem that `lam` and `scale` define, without cross-validation."""
    plan, budget = request.plan, workers.budget
    study = replace(study, folds=[Fold(study.whole, study.whole)], fold_means=None)
    model = plan.candidates[0].unfitted(study, None, budget)
    assert plan.lam
    assert isinstance(model, Network)
    if budget.seconds < math.inf:
        # A solve that runs out of time may have found almost nothing, so a quick rough fit is made
        # first, as a fallback.
        limited = workers.with_time_share(1 - PHASE_SHARE)
        selection = within_time(study, plan._replace(candidates=plan.candidates[:1]), limited)[0]
        known = members_of(selection, 0)[0].model
        assert isinstance(known, Network)
        model = model.with_atoms_of(known)
    member = Member(model, plan.lam, np.ones(study.table.Y.shape[1]))
    return _solved_and_pruned(study, Fit([member]), request, budget, afresh=True)


def _solved_and_pruned(
    study: Study, fit: Fit, request: Request, budget: Budget, afresh: bool = False
) -> Fit:
    """Solves a single network to `tol` and prunes it to `max_atoms`, if the request says so."""
    if not request.plan.single:
        return fit
    ((model, lam, weight),) = fit.members
    assert isinstance(model, Network)
    solver = Solver(study, lam, request.tol)
    if request.solve:
        limited = budget.share(PHASE_SHARE if request.max_atoms else 1)
        model, solution = solver.solved(model, limited, afresh)
        fit = fit._replace(solution=solution, status=solution.status)
    if request.max_atoms and model.atoms > request.max_atoms:
        model, sufficed = solver.pruned(model, request.max_atoms, budget)
        fit = fit._replace(solution=None, complete=fit.complete and sufficed)
    return fit._replace(members=[Member(model, lam, weight)])
