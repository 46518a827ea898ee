// The kernel K(x, theta) = N(x, theta) rho(theta).
#pragma once

#include "rkbs/base/parallel.hpp"
#include "rkbs/network/space.hpp"

namespace rkbs {

// Writes K(x_j, theta_i) to out(i, j * t + k).
void kernel(const Space& space, const MatrixView& X, const MatrixView& thetas,
            Eigen::Ref<Matrix> out, Control& control);

}  // namespace rkbs
