// Convex losses L(Z) of the whole prediction matrix.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "rkbs/types.hpp"

namespace rkbs {

// The Hessian diag(diagonal) - u u^T, with one such rank-one term for each row or one in all.
struct Hessian {
  Matrix diagonal;
  Matrix u = {};  // empty if the Hessian is diagonal
  bool by_row = true;
};

class Loss {
 public:
  virtual ~Loss() = default;

  // The differentiable function that local methods minimise. Sets C to minus its gradient. It is
  // L itself unless the loss has been anchored.
  virtual double surrogate(const Matrix& Z, Matrix& C) const = 0;

  // Of the surrogate. Where that is flat, `damping` times a safe curvature stands in.
  virtual Hessian hessian(const Matrix& Z, double damping) const = 0;

  virtual double value(const Matrix& Z) const {
    Matrix C;
    return surrogate(Z, C);
  }

  // -L*(-C), for C in the convex hull of zero and of what `surrogate` returns.
  virtual double dual_value(const Matrix& C) const = 0;

  // Makes the surrogate the loss whose dual value is less by softness / 2 times the squared
  // distance from C to `centre`, which is the augmented Lagrangian. Smooth losses may ignore it.
  virtual void anchor(const Matrix& /*centre*/, double /*softness*/) {}
};

// A built-in loss, with positive row weights. `parameter` is Huber's threshold or the quantile.
// "equality" is the constraint Z = Y, whose value counts as 0.
std::unique_ptr<Loss> loss_named(const std::string& name, Matrix Y, Vector weights,
                                 double parameter);

// A smooth loss with no dual_value, known by a function with the meaning of Loss::surrogate.
std::unique_ptr<Loss> loss_from(std::function<double(const Matrix&, Matrix&)> function);

}  // namespace rkbs
