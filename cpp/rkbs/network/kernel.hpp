// The kernel K(x, theta) = N(x, theta) rho(theta), and the dual function built from it.
#pragma once

#include "rkbs/network/space.hpp"
#include "rkbs/parallel.hpp"

namespace rkbs {

// Writes K(x_j, theta_i) to out(i, j * t + k).
void kernel(const Space& space, const MatrixView& X, const MatrixView& thetas,
            Eigen::Ref<Matrix> out, Control& control);

// g(theta) = sum over j, k of C(j, k) K_k(x_j, theta), for each row of thetas.
Vector dual_values(const Space& space, const MatrixView& X, const MatrixView& C,
                   const MatrixView& thetas, Control& control);

// The same, and writes each gradient to a row of `gradients`.
Vector dual_gradients(const Space& space, const MatrixView& X, const MatrixView& C,
                      const MatrixView& thetas, Eigen::Ref<Matrix> gradients, Control& control);

// Replaces each output layer by the one that maximises g, and returns the values of g then.
Vector align_outputs(const Space& space, const MatrixView& X, const MatrixView& C,
                     Eigen::Ref<Matrix> thetas, Control& control);

}  // namespace rkbs
