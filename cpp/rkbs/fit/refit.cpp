#include "rkbs/fit/refit.hpp"

#include <Eigen/Cholesky>

#include "rkbs/fit/gram.hpp"
#include "rkbs/fit/quadratic.hpp"
#include "rkbs/network/expansion.hpp"
#include "rkbs/network/kernel.hpp"

namespace rkbs {
namespace {

// How far to go from Z along `change`, at most 1, when the penalty changes by `penalty` over the
// whole step. It bisects on slopes, which stay meaningful after values have stopped differing.
double line_search(const Loss& loss, const Matrix& Z, const Matrix& change, double penalty) {
  Matrix C;
  const auto slope = [&](double share) {
    loss.surrogate(Z + share * change, C);
    return penalty - C.cwiseProduct(change).sum();
  };
  const double initial = slope(0);
  if (!(initial < 0)) return 0;
  if (slope(1) <= -0.2 * initial) return 1;
  double low = 0, high = 1;
  for (int i = 0; i < 60 && high - low > 0.01 * high; ++i) {
    const double middle = (low + high) / 2;
    (slope(middle) < 0 ? low : high) = middle;
  }
  return low;
}

// Less after a full step, more after a short one.
double next_damping(double damping, double share) {
  return std::clamp(damping * (share == 1 ? 0.1 : share < 0.3 ? 5 : 1), 1e-9, 1.0);
}

// Minimises over the intercept alone and to full precision, since a dual is only valid if its
// columns sum to zero.
void fit_intercept(const Problem& problem, RowVector& intercept, Matrix& Z, Control& control) {
  const Matrix no_atoms(0, problem.space.parameters());
  Matrix C;
  double damping = 1e-3;
  for (int step = 0; step < 100; ++step) {
    problem.loss.surrogate(Z, C);
    const RowVector pull = C.colwise().sum();
    if (pull.cwiseAbs().sum() <= 1e-14 * C.cwiseAbs().sum()) return;
    Eigen::MatrixXd H = gram(problem, no_atoms, problem.loss.hessian(Z, damping), control);
    if (control.expired()) return;
    H.diagonal() *= 1 + 1e-12;
    const RowVector shift = H.ldlt().solve(pull.transpose());
    const double share = line_search(problem.loss, Z, shift.replicate(Z.rows(), 1), 0);
    if (share * shift.norm() <= 1e-16 * Z.cwiseAbs().maxCoeff()) return;
    intercept += share * shift;
    Z.rowwise() += share * shift;
    damping = next_damping(damping, share);
  }
}

// The quadratic model in the coefficients, with the intercept following them at its best.
struct Model {
  Model() = default;
  Model(Matrix whole, Index atoms) : H(std::move(whole)) {
    const Index t = H.rows() - atoms;
    if (t == 0) return;
    Eigen::MatrixXd corner = H.bottomRightCorner(t, t);
    corner.diagonal() *= 1 + 1e-14;
    follow = -corner.ldlt().solve(Eigen::MatrixXd(H.bottomLeftCorner(t, atoms)));
    const Vector diagonal = H.diagonal().head(atoms);
    H.topLeftCorner(atoms, atoms).noalias() += H.topRightCorner(atoms, t) * follow;
    // What cancelled here is known only to rounding.
    H.diagonal().head(atoms) = H.diagonal().head(atoms).cwiseMax(0) + 1e-15 * diagonal;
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
  auto& [thetas, beta, intercept] = atoms;
  Matrix Z = predict(problem, thetas, beta, intercept, control), C, curvature;
  Model model;
  double damping = 1e-2;
  for (int step = 0;; ++step) {
    if (problem.intercept) fit_intercept(problem, intercept, Z, control);
    if (step == steps || beta.size() == 0) return;
    problem.loss.surrogate(Z, C);
    const Vector gradient =
        problem.lam - dual_values(problem.space, problem.X, C, thetas, control).array();
    if ((beta.array() > 0).select(gradient.cwiseAbs(), -gradient).maxCoeff() <= tolerance) return;

    Hessian hessian = problem.loss.hessian(Z, damping);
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
    if (problem.intercept) shift = model.follow * move;
    const Matrix change = predict(problem, thetas, move, shift, control);
    const double share = line_search(problem.loss, Z, change, problem.lam * move.sum());
    if (share == 0) return;
    beta = (1 - share) * beta + share * target;
    intercept += share * shift;
    Z += share * change;
    damping = next_damping(damping, share);
  }
}

}  // namespace rkbs
