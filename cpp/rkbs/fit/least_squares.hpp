// Removing the last digits of an interpolant's residual.
#pragma once

#include "rkbs/parallel.hpp"

namespace rkbs {

// The x that minimises |columns^T x - target|, by Gram-Schmidt with reorthogonalisation. Each row
// of `columns` is one column; one that depends on earlier ones gets 0.
Vector least_squares(const Matrix& columns, const Vector& target, Control& control);

}  // namespace rkbs
