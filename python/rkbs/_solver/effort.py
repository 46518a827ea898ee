"""The amount of work in a round's search, refit and slide.

The solvers, `train` and the estimators share those three steps, and run them with different
efforts.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self


@dataclass(frozen=True)
class Effort:
    # A rough search is one short climb from each of a few starts.
    rough: bool = False
    # The search and the refit resolve g to this share of lam.
    accuracy: float = 1e-3
    # A refit takes at most this many Newton steps. The default is enough for all but a nearly flat
    # loss. With 0 it fits the intercept alone, and with None there is no refit.
    newton_steps: int | None = 20
    # The slide may evaluate the objective this many times. With 0 there is no slide.
    slide: int = 0
    # The slide smooths a rectifier's kink over this share of the size of its pre-activations, which
    # lets a kink move across rows.
    smoothing: float = 0.03

    @property
    def shortfall(self) -> float:
        """The factor by which the true highest peak may exceed the highest one found."""
        return _SETTINGS.rough_shortfall if self.rough else 1.0


INTERCEPT_ALONE = Effort(newton_steps=0)
# A continuation multiplies lam or the proximal parameter by this factor at each step, which is a
# change that one round can follow.
FALL = 0.5


@dataclass(frozen=True)
class _Settings:
    # A round's accuracy is this share of the gap. Finer work would be undone by the next peaks.
    accuracy: float = 0.03
    # The accuracy is never coarser than this, so that peaks are told apart and ranked reliably.
    coarsest: float = 1e-3
    # The highest peak is taken to be this many times the highest that a rough search finds. The
    # factor is generous, since a rough round's bound need only be safe.
    rough_shortfall: float = 1.5
    # A brief round's slide has this many evaluations. It can be short, because the next surrogate
    # will move the atoms anyway.
    brief_slide: int = 50
    # A full slide has this many evaluations, which cost about as much as a search.
    full_slide: int = 100
    # The slide smooths a kink by at most this share of the gap, so that the resulting bias stays
    # below the gap.
    smoothing_per_gap: float = 0.3
    # A slide must gain this many times as much as the refit before it, which is the cheaper step.
    # Otherwise the pause before the next slide grows.
    worthwhile: float = 2
    # The pause between slides is at most this many rounds, since so rare a slide costs next to
    # nothing.
    longest_pause: int = 15


_SETTINGS = _Settings()


def accuracy_for(gap: float) -> float:
    return min(_SETTINGS.coarsest, _SETTINGS.accuracy * gap)


class Pace(NamedTuple):
    """The schedule of slides, which backs off exponentially while they gain less than new peaks."""

    pause: int = 0  # This many rounds go without a slide after the latest full one.
    wait: int = 0  # This many rounds of the pause are left.

    def effort(self, gap: float, brief: bool) -> Effort:
        if brief:
            return Effort(rough=True, accuracy=accuracy_for(gap), slide=_SETTINGS.brief_slide)
        smoothing = min(Effort.smoothing, _SETTINGS.smoothing_per_gap * gap) / (1 + self.pause)
        slide = 0 if self.wait else _SETTINGS.full_slide
        return Effort(accuracy=accuracy_for(gap), slide=slide, smoothing=smoothing)

    def after(self, effort: Effort, first: float, refitted: float, slid: float) -> Self:
        """Returns the schedule after a round with this effort.

        Args:
            effort: The effort of the round.
            first: The surrogate's objective before the refit.
            refitted: The surrogate's objective after the refit.
            slid: The surrogate's objective after the slide.
        """
        if effort.slide != _SETTINGS.full_slide:
            return self._replace(wait=max(0, self.wait - 1))
        worthwhile = refitted - slid > _SETTINGS.worthwhile * (first - refitted)
        pause = 0 if worthwhile else min(2 * self.pause + 1, _SETTINGS.longest_pause)
        return self._replace(pause=pause, wait=pause)
