// Telling atoms apart by their values on the data, since many thetas give one function.
#pragma once

#include "rkbs/base/parallel.hpp"
#include "rkbs/network/pass.hpp"

namespace rkbs {

// For each row of thetas, the first row whose values are within the relative distance `radius` of
// its own and that is itself its own leader. Once there are `limit` leaders, a row near none of
// them gets -1. Distances are measured on a random projection, so they are approximate. Rows that
// are not reached before the time ends lead themselves.
Indices leaders(const Space& space, const Matrix& X, const MatrixView& thetas, double radius,
                Index limit, Control& control);

}  // namespace rkbs
