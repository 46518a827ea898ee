// Exhaustive upper bounds on sup |g|, which allow for rounding.
#pragma once

#include "rkbs/base/parallel.hpp"
#include "rkbs/network/space.hpp"

namespace rkbs {

struct Verdict {
  bool proved;   // whether |g| <= level was proved for every theta
  Matrix peaks;  // thetas whose g exceeds the cutoff, given their best output layers
  Index cells;
};

// Returns the dimension of the set that a proof must cover.
int proof_dimension(const Space& space);
// Returns whether a proof can be tried: an atom has few enough hidden parameters, and the
// activation and the weight are built in.
bool provable(const Space& space);

// Tries to prove sup |g| <= level by branch and bound, where g is the dual function of C.
//
// The parameter space is split into regions that are explored independently. A region is abandoned
// at the first point with g > cutoff, and the point is returned among the peaks. `cutoff` should be
// a little below `level`. The whole attempt ends if a region needs more than `budget` cells, or if
// the time ends. With a rectifier, the last hidden layer must have one unit.
Verdict decide(const Space& space, const Matrix& X, const Matrix& C, double level, double cutoff,
               Index budget, Control& control);

// Returns the upper bound on |g| that `decide` uses for one box. The box's coordinates are the
// hidden parameters, in the inner order and divided by their scales (Space::parameter_scales). For
// one hidden rectifier layer, the bound holds on the whole cone over the box, and is tightest when
// it is near `level`.
double enclose(const Space& space, const Matrix& X, const Matrix& C, const Vector& centre,
               const Vector& radius, double level);

}  // namespace rkbs
