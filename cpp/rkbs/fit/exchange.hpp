// Dense Gauss-Jordan exchange, which puts a linear system in terms of a chosen basis.
#pragma once

#include <vector>

#include "rkbs/base/parallel.hpp"

namespace rkbs {

// Each row of `columns` is a column of the system [columns^T I]. In turn, each of `candidates`
// changes place with a column of I, and the equations are recombined so that I keeps its form.
//
// Returns the equation that each candidate took: the one with its largest entry among those not yet
// taken, or -1 if that entry is not above `threshold`.
Indices exchange(Matrix& columns, const std::vector<Index>& candidates, double threshold,
                 Control& control);

}  // namespace rkbs
