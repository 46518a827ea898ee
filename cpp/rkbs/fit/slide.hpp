// Local descent in all atoms, coefficients and the intercept together.
#pragma once

#include "rkbs/fit/problem.hpp"
#include "rkbs/parallel.hpp"

namespace rkbs {

struct Slide {
  int evaluations;
  double rounding;   // of a rectifier's kink, in units of its pre-activation
  double tolerance;  // stop when 25 steps gain less than this share of the objective
  bool single;       // whether to evaluate the networks in single precision
};

// The coefficients must be positive.
void slide(const Problem& problem, Atoms& atoms, const Slide& settings, Control& control);

}  // namespace rkbs
