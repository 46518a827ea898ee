// Quadratic programs over the nonnegative orthant.
#pragma once

#include "rkbs/base/parallel.hpp"

namespace rkbs {

// From `start` >= 0, minimises <gradient, d> + d^T H d / 2 over start + d >= 0, and returns
// start + d. H is symmetric and positive semidefinite. A variable at zero stays there unless its
// slope is below -tolerance, and the positive variables have independent columns of H.
Vector minimise_nonnegative(const MatrixView& H, const Vector& gradient, const Vector& start,
                            double tolerance, Control& control);

}  // namespace rkbs
