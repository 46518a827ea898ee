// The sliding step of sliding Frank-Wolfe: L-BFGS on all thetas, coefficients and the intercept.
#pragma once

#include "rkbs/base/parallel.hpp"
#include "rkbs/fit/problem.hpp"

namespace rkbs {

struct Slide {
  // The most evaluations of the objective.
  int evaluations;
  // The width over which a rectifier's kink is smoothed, as a share of its pre-activations' size.
  double smoothing;
  // The slide ends once its steps gain less than this share of the objective.
  double tolerance;
  // Whether to evaluate the networks in single precision.
  bool single;
};

// Moves the atoms downhill on the problem's objective, in place. The coefficients must be positive.
void slide(const Problem& problem, Atoms& atoms, const Slide& settings, Control& control);

// Exposes the slide's objective for gradient checks. It adds `move` to the leading entries of the
// slide's internal variables. Returns the relative decrease of the objective from its starting
// value, and the gradient of this decrease in all the variables.
std::pair<double, Vector> slide_gain(const Problem& problem, const Atoms& atoms, double smoothing,
                                     const Vector& move, Control& control);

}  // namespace rkbs
