// Half the deviance of positive targets Y from the means exp(Z).
#pragma once

#include <cmath>

#include "rkbs/loss/loss.hpp"

namespace rkbs {

// A Family gives an entry's loss with minus its slope, its curvature, and its dual value.
template <class Family>
class DevianceLoss final : public Loss {
 public:
  DevianceLoss(Matrix Y, const Vector& weights)
      : Y_(std::move(Y)), logs_(Y_.array().log()), weights_(weights.replicate(1, Y_.cols())) {}

  double surrogate(const Matrix& Z, Matrix& C) const override {
    C.resizeLike(Z);
    double total = 0;
    for (Index i = 0; i < Z.size(); ++i) {
      const auto [value, pull] = Family::at(Z(i), Y_(i), logs_(i));
      total += weights_(i) * value;
      C(i) = weights_(i) * pull;
    }
    return total;
  }

  // Where the mean is far on the flat side, the curvature at the target stands in.
  Hessian hessian(const Matrix& Z, double damping) const override {
    const auto curvature = [damping](double z, double y) { return Family::bend(z, y, damping); };
    return {Z.binaryExpr(Y_, curvature).cwiseProduct(weights_)};
  }

  double dual_value(const Matrix& C) const override {
    double total = 0;
    for (Index i = 0; i < C.size(); ++i) {
      const double c = C(i) / weights_(i), room = Family::room(c, Y_(i));
      if (room < -kDomainRounding * std::abs(c)) return kOutside;
      total += weights_(i) * Family::dual(c, std::max(room, 0.0), Y_(i), logs_(i));
    }
    return total;
  }

 private:
  Matrix Y_, logs_, weights_;
};

// Keeps the sums of a long trial step finite, so that it is shortened like any other.
inline double tame(double exponent) { return std::min(exponent, 500.0); }

// mean - y - y log(mean / y), for y >= 0
struct Poisson {
  static std::pair<double, double> at(double z, double y, double log) {
    if (y == 0) return {std::exp(tame(z)), -std::exp(tame(z))};
    const double r = tame(z) - log, excess = std::expm1(r);
    return {y * (excess - r), -y * excess};
  }
  static double bend(double z, double y, double damping) { return std::exp(tame(z)) + damping * y; }
  static double room(double c, double y) { return y - c; }
  static double dual(double c, double mean, double y, double log) {
    if (y == 0) return mean > 0 ? mean * (1 - std::log(mean)) : 0;
    return c * (log - 1) - (mean > 0 ? mean * std::log1p(-c / y) : 0);
  }
};

// y / mean - 1 - log(y / mean), for y > 0
struct Gamma {
  static std::pair<double, double> at(double z, double, double log) {
    const double r = tame(log - z), excess = std::expm1(r);
    return {excess - r, excess};
  }
  static double bend(double z, double y, double damping) {
    return std::exp(tame(std::log(y) - z)) + damping;
  }
  static double room(double c, double) { return 1 + c; }
  static double dual(double c, double ratio, double, double log) {
    return c * (1 + log) - (ratio > 0 ? ratio * std::log1p(c) : 0);
  }
};

}  // namespace rkbs
