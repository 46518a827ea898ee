// An active-set method after Lawson and Hanson, on a Cholesky factor that is updated in place.
#include "rkbs/fit/quadratic.hpp"

#include <numeric>
#include <vector>

#include "rkbs/base/dense.hpp"

namespace rkbs {
namespace {

// Added to the diagonal in proportion. A dependent column then gives a very long step along the
// null direction, which ends by pushing another variable out.
constexpr double kRidge = 1e-13;
constexpr int kSweeps = 200;  // a guard against cycling on rounding: a dozen are usual
constexpr double kAppeal =
    0.25;  // of the steepest slope: flatter variables wait for the next sweep

// R^T R = H on the free variables, with R upper triangular, and the vector R^-T slope.
class Factor {
 public:
  Factor(const MatrixView& H, std::vector<Index> free, const Vector& slopes, Control& control)
      : H_(H), R_(H.rows(), H.rows()), reduced_(H.rows()), free_(std::move(free)) {
    const Index n = std::ssize(free_);
    for (Index i = 0; i < n; ++i) {
      for (Index j = i; j < n; ++j) R_(i, j) = H(free_[i], free_[j]);
      std::fill_n(&R_(i, 0), i, 0.0);
      reduced_[i] = slopes[free_[i]];
    }
    factorise(R_.topLeftCorner(n, n), kRidge, control);
    solve_transposed(corner(), reduced_.head(n));
  }

  const std::vector<Index>& free() const { return free_; }

  void append(Index variable, double slope) {
    const Index n = std::ssize(free_);
    Vector column = H_.row(variable)(free_);
    solve_transposed(corner(), column);
    R_.col(n).head(n) = column;
    const double whole = H_(variable, variable);
    R_(n, n) = pivot_root(whole - column.squaredNorm(), whole, kRidge);
    reduced_[n] = (slope - column.dot(reduced_.head(n))) / R_(n, n);
    free_.push_back(variable);
  }

  // Closes the gap that the column leaves, by Givens rotations.
  void remove(Index position) {
    const Index n = std::ssize(free_);
    for (Index i = 0; i <= position; ++i) {
      std::copy(&R_(i, position) + 1, &R_(i, 0) + n, &R_(i, position));
    }
    for (Index i = position; i + 1 < n; ++i) {
      double* __restrict upper = &R_(i, 0);
      double* __restrict lower = &R_(i + 1, 0);
      const double length = std::hypot(upper[i], lower[i + 1]);
      const double c = upper[i] / length, s = lower[i + 1] / length;
      for (Index j = i; j + 1 < n; ++j) {
        const double a = upper[j], b = lower[j + 1];
        upper[j] = c * a + s * b;
        lower[j] = c * b - s * a;
      }
      const double a = reduced_[i], b = reduced_[i + 1];
      reduced_[i] = c * a + s * b;
      reduced_[i + 1] = c * b - s * a;
    }
    free_.erase(free_.begin() + position);
  }

  Vector newton_step() const {
    Vector step = -reduced_.head(free_.size());
    solve_upper(corner(), step);
    return step;
  }

  // Going this share of the Newton step shrinks the slopes in proportion.
  void advance(double share) { reduced_.head(free_.size()) *= 1 - share; }

 private:
  Eigen::Block<const Matrix> corner() const { return R_.topLeftCorner(free_.size(), free_.size()); }

  const MatrixView& H_;
  Matrix R_;
  Vector reduced_;
  std::vector<Index> free_;
};

// Moves to the minimum over the free variables, dropping each that reaches zero on the way.
void descend(Factor& factor, Vector& x, Control& control) {
  while (!control.expired()) {
    const Vector step = factor.newton_step();
    const auto& free = factor.free();
    double share = 1;
    Index blocking = -1;
    for (Index i = 0; i < step.size(); ++i) {
      if (x[free[i]] + share * step[i] < 0) share = -x[free[i]] / step[i], blocking = i;
    }
    for (Index i = 0; i < step.size(); ++i)
      x[free[i]] = std::max(0.0, x[free[i]] + share * step[i]);
    factor.advance(share);
    if (blocking < 0) return;
    x[free[blocking]] = 0;
    factor.remove(blocking);
  }
}

}  // namespace

Vector minimise_nonnegative(const MatrixView& H, const Vector& gradient, const Vector& start,
                            double tolerance, Control& control) {
  const Index n = start.size();
  Vector x = start, moved = Vector::Zero(n), slopes(n);
  std::vector<Index> order(n);
  std::iota(order.begin(), order.end(), 0);

  // The small ones go last: they are the likeliest to leave, and the cheapest to remove there.
  std::erase_if(order, [&](Index i) { return !(x[i] > 0); });
  std::ranges::stable_sort(order, {}, [&](Index i) { return -x[i]; });
  Factor factor(H, order, gradient, control);
  descend(factor, x, control);

  for (int sweep = 0; sweep < kSweeps && !control.expired(); ++sweep) {
    moved = x - start;
    order.clear();
    for (Index i = 0; i < n; ++i) {
      slopes[i] = x[i] > 0 ? 0 : gradient[i] + H.row(i).dot(moved);
      if (slopes[i] < -tolerance) order.push_back(i);
    }
    std::ranges::stable_sort(order, {}, [&](Index i) { return slopes[i]; });
    bool entered = false;
    for (Index i : order) {
      if (control.expired()) break;
      const double slope = gradient[i] + H.row(i).dot(moved);
      if (slope > std::min(-tolerance, kAppeal * slopes[order[0]])) continue;
      if (std::ranges::count(factor.free(), i) > 0) continue;
      factor.append(i, slope);
      descend(factor, x, control);
      moved = x - start;
      entered |= x[i] > 0;
    }
    if (!entered) break;
  }
  return x;
}

}  // namespace rkbs
