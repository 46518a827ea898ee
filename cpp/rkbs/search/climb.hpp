// Local maximisation of g from many starts.
#pragma once

#include "rkbs/network/space.hpp"
#include "rkbs/parallel.hpp"

namespace rkbs {

struct Climb {
  int evaluations;   // the most for one start
  double rounding;   // of a rectifier's kink, in units of its pre-activation
  double reach;      // of the first step, as a share of a layer's norm
  double tolerance;  // the relative gain below which a start rests
  bool single;       // whether to climb in single precision
};

// Moves each row of thetas uphill in place, and returns g there: exact, in double precision, and
// not negative, since the output layer takes the sign. A start's result depends on no other.
Vector climb(const Space& space, const Matrix& X, const Matrix& C, Eigen::Ref<Matrix> thetas,
             const Climb& settings, Control& control);

}  // namespace rkbs
