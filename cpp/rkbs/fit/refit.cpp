#include "rkbs/fit/refit.hpp"

#include "rkbs/base/dense.hpp"
#include "rkbs/fit/gram.hpp"
#include "rkbs/fit/quadratic.hpp"
#include "rkbs/network/dual.hpp"
#include "rkbs/network/expansion.hpp"

namespace rkbs {
namespace {

constexpr double kOvershoot = 0.2;    // a full step stands unless its end rises by this share more
constexpr double kBracket = 0.01;     // of a shortened step: Newton's next step mends the rest
constexpr double kClearRise = 1e-5;   // of a loss: more than one in single precision errs by
constexpr int kBisections = 60;       // bring a step down to rounding
constexpr int kInterceptSteps = 100;  // far more than Newton's method needs
constexpr double kRounding = 1e-14;   // of a sum, against the sizes of its terms

// The curvature that stands in where a loss is flat, as a share of a safe one. It falls after a
// full step, and rises after a short one.
class Damping {
 public:
  double value() const { return value_; }
  void after(double share) {
    value_ = std::clamp(value_ * (share == 1 ? kFall : share < kShort ? kRise : 1), kLeast, 1.0);
  }

 private:
  static constexpr double kFall = 0.1, kRise = 5, kShort = 0.3;  // as in Levenberg's method
  static constexpr double kLeast = 1e-9;  // keeps the Gram matrix within double precision
  double value_ = 1e-2;
};

// How far to go from Z along `change`, at most 1, when the penalty changes by `penalty` over the
// whole step. It bisects on slopes, which stay meaningful after values have stopped differing.
// Unless the loss is known to be convex, a value above the first counts as a rise, whatever the
// slope.
double line_search(const Loss& loss, const Matrix& Z, const Matrix& change, double penalty,
                   Control& control) {
  Matrix C;
  const double first = loss.surrogate(Z, C), initial = penalty - C.cwiseProduct(change).sum();
  const auto slope = [&](double share) {
    const double rise = loss.surrogate(Z + share * change, C) + share * penalty - first;
    if (!loss.convex() && !(rise <= kClearRise * std::abs(first))) return HUGE_VAL;
    return penalty - C.cwiseProduct(change).sum();
  };
  if (!(initial < 0)) return 0;
  if (slope(1) <= -kOvershoot * initial) return 1;
  double low = 0, high = 1;
  for (int i = 0; i < kBisections && high - low > kBracket * high && !control.expired(); ++i) {
    const double middle = (low + high) / 2;
    (slope(middle) < 0 ? low : high) = middle;
  }
  return low;
}

// B H^-1, for the small Hessian H of the intercept.
Matrix divided(Matrix B, Matrix H, double ridge) {
  Control serial(1);
  factorise(H, ridge, serial);
  for (auto row : B.rowwise()) {
    solve_transposed(H, row);
    solve_upper(H, row);
  }
  return B;
}

// Minimises over the intercept alone and to full precision, since a dual is only valid if its
// columns sum to zero.
void fit_intercept(const Problem& problem, RowVector& intercept, Matrix& Z, Control& control) {
  const Matrix no_atoms(0, problem.space.parameters());
  Matrix C;
  Damping damping;
  for (int step = 0; step < kInterceptSteps && !control.expired(); ++step) {
    problem.loss.surrogate(Z, C);
    const RowVector pull = C.colwise().sum();
    if (pull.cwiseAbs().sum() <= kRounding * C.cwiseAbs().sum()) return;
    const Matrix H = gram(problem, no_atoms, problem.loss.hessian(Z, damping.value()), control);
    if (control.expired()) return;
    const RowVector shift = divided(pull, H, 100 * kRounding);
    const double share = line_search(problem.loss, Z, shift.replicate(Z.rows(), 1), 0, control);
    if (share * shift.norm() <= kRounding / 100 * Z.cwiseAbs().maxCoeff()) return;
    intercept += share * shift;
    Z.rowwise() += share * shift;
    damping.after(share);
  }
}

// The quadratic model in the coefficients, with the intercept following them at its best.
struct Model {
  Model() = default;
  Model(Matrix whole, Index atoms) : H(std::move(whole)) {
    const Index t = H.rows() - atoms;
    if (t == 0) return;
    follow = divided(-H.topRightCorner(atoms, t), H.bottomRightCorner(t, t), kRounding);
    const Vector diagonal = H.diagonal().head(atoms);
    add_outer(H.topLeftCorner(atoms, atoms), 1, H.topRightCorner(atoms, t), follow);
    // What cancelled here is known only to rounding.
    H.diagonal().head(atoms) = H.diagonal().head(atoms).cwiseMax(0) + kRounding / 10 * diagonal;
  }

  Matrix H, follow;
};

Matrix predict(const Problem& problem, const Matrix& thetas, const Vector& coefficients,
               const RowVector& intercept, Control& control) {
  std::vector<Index> used;
  for (Index i = 0; i < coefficients.size(); ++i) {
    if (coefficients[i] != 0) used.push_back(i);
  }
  const Expansion f(problem.space, thetas(used, Eigen::all), coefficients(used), intercept);
  return f(problem.X, control);
}

}  // namespace

void refit(const Problem& problem, Atoms& atoms, int steps, double tolerance, Control& control) {
  check(problem, atoms);
  auto& [thetas, beta, intercept] = atoms;
  Matrix Z = predict(problem, thetas, beta, intercept, control), C, curvature;
  const RowPass::Tiles x(problem.X);
  Model model;
  Damping damping;
  for (int step = 0;; ++step) {
    if (problem.intercept) fit_intercept(problem, intercept, Z, control);
    if (step == steps || beta.size() == 0 || control.expired()) return;
    problem.loss.surrogate(Z, C);
    const Vector gradient =
        problem.lam - DualFunction(problem.space, x, C)(thetas, control).array();
    if ((beta.array() > 0).select(gradient.cwiseAbs(), -gradient).maxCoeff() <= tolerance) return;

    Hessian hessian = problem.loss.hessian(Z, damping.value());
    if (step == 0 || hessian.u.size() > 0 || hessian.diagonal != curvature) {
      model = {};  // frees the old matrix first
      model = Model(gram(problem, thetas, hessian, control), beta.size());
      curvature = std::move(hessian.diagonal);
    }
    if (control.expired()) return;
    const Vector target = minimise_nonnegative(model.H.topLeftCorner(beta.size(), beta.size()),
                                               gradient, beta, tolerance / 2, control);
    const Vector move = target - beta;
    RowVector shift = RowVector::Zero(intercept.size());
    if (problem.intercept) shift = move.transpose().lazyProduct(model.follow);
    const Matrix change = predict(problem, thetas, move, shift, control);
    const double share = line_search(problem.loss, Z, change, problem.lam * move.sum(), control);
    if (share == 0) return;
    beta = (1 - share) * beta + share * target;
    intercept += share * shift;
    Z += share * change;
    damping.after(share);
  }
}

}  // namespace rkbs
