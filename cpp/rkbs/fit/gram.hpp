// The second derivatives of a loss in the coefficients of fixed atoms.
#pragma once

#include "rkbs/base/parallel.hpp"
#include "rkbs/fit/problem.hpp"

namespace rkbs {

// A^T hessian A, where the columns of A are the atoms' values on the data, followed by one
// constant for each output if the intercept is free. A is never held whole. The result is
// incomplete if the control has expired.
Matrix gram(const Problem& problem, const Matrix& thetas, const Hessian& hessian, Control& control);

}  // namespace rkbs
