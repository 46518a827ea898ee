// Limited-memory BFGS for one long vector.
#pragma once

#include <cmath>
#include <limits>

#include "rkbs/parallel.hpp"

namespace rkbs {

template <class Real>
class Lbfgs {
 public:
  using Point = Eigen::VectorX<Real>;

  explicit Lbfgs(Index size) : steps_(size, kMemory), changes_(size, kMemory) {}

  // Minimises objective(x, gradient) in place. Stops after `evaluations`, or when a stretch of
  // them lowers the value by less than `tolerance`. The first step has length `reach`.
  template <class Objective>
  void minimise(Objective& objective, Point& x, int evaluations, double reach, double tolerance,
                Control& control) {
    constexpr int kStretch = 25, kTrials = 20;
    Point gradient(x.size()), trial, trial_gradient(x.size()), direction;
    double value = objective(x, gradient), earlier = value;
    scale_ = reach / gradient.template cast<double>().norm();
    for (int iteration = 1; evaluations > 0 && std::isfinite(scale_); ++iteration) {
      descent(gradient, direction);
      const double slope = gradient.dot(direction);
      if (!(slope < 0)) return;
      double step = 1, low = 0, high = kUnbounded, reached;
      for (int trials = 1;; ++trials) {  // bracket a step that meets the weak Wolfe conditions
        if (trials > kTrials || control.expired()) return;
        trial = x + Real(step) * direction;
        reached = objective(trial, trial_gradient);
        --evaluations;
        const bool fell = reached <= value + 1e-4 * step * slope;
        if (fell && (trial_gradient.dot(direction) >= 0.9 * slope || trials > 5)) break;
        (fell ? low : high) = step;
        step = high == kUnbounded ? 3 * step : low > 0 ? (low + high) / 2 : step / 4;
      }
      remember(trial - x, trial_gradient - gradient);
      x.swap(trial);
      gradient.swap(trial_gradient);
      value = reached;
      if (iteration % kStretch > 0) continue;
      if (earlier - value < tolerance) return;
      earlier = value;
    }
  }

 private:
  static constexpr int kMemory = 12;
  static constexpr double kUnbounded = std::numeric_limits<double>::infinity();

  void descent(const Point& gradient, Point& direction) const {
    Real alpha[kMemory];
    direction = -gradient;
    const int oldest = std::max(0, count_ - kMemory);
    for (int n = count_ - 1; n >= oldest; --n) {
      const int k = n % kMemory;
      alpha[k] = steps_.col(k).dot(direction) / bends_[k];
      direction -= alpha[k] * changes_.col(k);
    }
    direction *= Real(scale_);
    for (int n = oldest; n < count_; ++n) {
      const int k = n % kMemory;
      direction += (alpha[k] - changes_.col(k).dot(direction) / bends_[k]) * steps_.col(k);
    }
  }

  template <class Step, class Change>
  void remember(const Step& step, const Change& change) {
    const Real bend = step.dot(change);
    if (!(bend > 0)) return;
    const int k = count_++ % kMemory;
    steps_.col(k) = step;
    changes_.col(k) = change;
    bends_[k] = bend;
    scale_ = bend / changes_.col(k).squaredNorm();
  }

  Eigen::MatrixX<Real> steps_, changes_;
  Real bends_[kMemory] = {};
  double scale_ = 1;
  int count_ = 0;
};

}  // namespace rkbs
