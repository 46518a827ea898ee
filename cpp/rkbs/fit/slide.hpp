// Local descent in all atoms, coefficients and the intercept together.
#pragma once

#include "rkbs/base/parallel.hpp"
#include "rkbs/fit/problem.hpp"

namespace rkbs {

struct Slide {
  int evaluations;
  double rounding;   // of a rectifier's kink, as a share of its pre-activations' size
  double tolerance;  // it ends once its steps gain less than this share of the objective
  bool single;       // whether to evaluate the networks in single precision
};

// The coefficients must be positive.
void slide(const Problem& problem, Atoms& atoms, const Slide& settings, Control& control);

// For checking the gradient: the share of the objective that is gained by a `move` of the slide's
// first variables, and its gradient in all of them.
std::pair<double, Vector> slide_gain(const Problem& problem, const Atoms& atoms, double rounding,
                                     const Vector& move, Control& control);

}  // namespace rkbs
