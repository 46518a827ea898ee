// Local maximisation of g from many starts.
#pragma once

#include "rkbs/network/observations.hpp"
#include "rkbs/search/single.hpp"

namespace rkbs {

struct Climb {
  // The most evaluations of g for one start.
  int evaluations;
  // The width over which a rectifier's kink is smoothed, as a share of its pre-activations' size.
  double smoothing;
  // The length of the first step, as a share of Space::layer_radius().
  double first_step;
  // A start stops once the relative gain of its steps falls below this tolerance.
  double tolerance;
};

// Maximises log g locally from each row of `thetas`, in place and in single precision. The method
// is BFGS, or L-BFGS for large atoms. No row's result depends on another row.
//
// Each row must come with the output layer that maximises g, as DualFunction::align gives it. The
// rows need aligning again afterwards.
void climb(const Observations& observations, const SingleDual& g, const Climb& settings,
           Matrix& thetas, Control& control);

// Like the overload above, in double precision and on the dual function of C.
void climb(const Observations& observations, const Matrix& C, const Climb& settings, Matrix& thetas,
           Control& control);

}  // namespace rkbs
