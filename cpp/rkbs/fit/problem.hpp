// The objective loss.surrogate(f(X)) + lam * sum of coefficients, and a point of it.
#pragma once

#include "rkbs/loss/loss.hpp"
#include "rkbs/network/space.hpp"

namespace rkbs {

struct Problem {
  const Space& space;
  const Matrix& X;
  const Loss& loss;
  double lam;
  bool intercept;  // whether the intercept is free
};

// Coefficients are not negative: an atom's sign is in its output layer.
struct Atoms {
  Matrix thetas;
  Vector coefficients;
  RowVector intercept;
};

}  // namespace rkbs
