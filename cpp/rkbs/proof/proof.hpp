// Exhaustive upper bounds on sup |g|, which allow for rounding.
#pragma once

#include "rkbs/base/parallel.hpp"
#include "rkbs/network/space.hpp"

namespace rkbs {

struct Verdict {
  bool proved;   // |g| <= level for every theta
  Matrix peaks;  // thetas whose g exceeds the alarm once their output layers are aligned
  Index cells;
};

// The dimension of the set that a proof must cover, and whether one can be tried: that set is
// small enough, and the activation and the weight are built in.
int proof_dimension(const Space& space);
bool provable(const Space& space);

// Tries to prove sup |g| <= level. It gives up on a region where it meets g > alarm, which should
// be a little below the level, or after `budget` cells in it. With a rectifier, the last hidden
// width must be 1.
Verdict decide(const Space& space, const Matrix& X, const Matrix& C, double level, double alarm,
               Index budget, Control& control);

// The bound that `decide` uses for |g| on one box of hidden parameters over their stretch, in the
// inner order. For one hidden rectifier layer it holds on the whole cone over the box, and is
// sharpest near `level`.
double enclose(const Space& space, const Matrix& X, const Matrix& C, const Vector& centre,
               const Vector& radius, double level);

}  // namespace rkbs
