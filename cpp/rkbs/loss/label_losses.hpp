// Cross-entropy between target probabilities Y and the probabilities that the scores Z give.
#pragma once

#include "rkbs/loss/loss.hpp"

namespace rkbs {

class LabelLoss : public Loss {
 public:
  LabelLoss(Matrix Y, Vector weights) : Y_(std::move(Y)), weights_(std::move(weights)) {}

 protected:
  // The probabilities for which C is minus the gradient.
  Matrix implied(const Matrix& C) const { return Y_ - weights_.cwiseInverse().asDiagonal() * C; }

  double entropy(const Matrix& p) const {
    const auto term = [](double q) {
      return q > 0 ? -q * std::log(q) : q >= -kDomainRounding ? 0.0 : kOutside;
    };
    return p.unaryExpr(term).rowwise().sum().dot(weights_);
  }

  // Times the damping. It keeps a Newton step finite where the probabilities have saturated.
  static constexpr double kLeastCurvature = 1e-3;

  Matrix Y_;
  Vector weights_;
};

// Each output is its own yes-or-no question.
class LogisticLoss final : public LabelLoss {
 public:
  using LabelLoss::LabelLoss;

  double surrogate(const Matrix& Z, Matrix& C) const override {
    const Matrix small = (-Z.array().abs()).exp();
    const auto e = small.array(), z = Z.array(), y = Y_.array();
    C = weights_.asDiagonal() * (z > 0).select(y - 1 + e / (1 + e), y - e / (1 + e)).matrix();
    return (e.log1p() + (z.max(0.0) - y * z)).matrix().rowwise().sum().dot(weights_);
  }

  Hessian hessian(const Matrix& Z, double damping) const override {
    const Matrix small = (-Z.array().abs()).exp();
    const auto e = small.array();
    return {weights_.asDiagonal() * (e / (1 + e).square() + damping * kLeastCurvature).matrix()};
  }

  double dual_value(const Matrix& C) const override {
    const Matrix p = implied(C);
    return entropy(p) + entropy(1 - p.array());
  }
};

// The outputs are the scores of exclusive classes.
class SoftmaxLoss final : public LabelLoss {
 public:
  using LabelLoss::LabelLoss;

  double surrogate(const Matrix& Z, Matrix& C) const override {
    const Matrix logs = log_probabilities(Z);
    C = logs.array().exp();
    C = weights_.asDiagonal() * (Y_ - C);
    return -logs.cwiseProduct(Y_).rowwise().sum().dot(weights_);
  }

  Hessian hessian(const Matrix& Z, double damping) const override {
    const Matrix p = log_probabilities(Z).array().exp();
    return {weights_.asDiagonal() * (p.array() + damping * kLeastCurvature).matrix(),
            weights_.cwiseSqrt().asDiagonal() * p};
  }

  double dual_value(const Matrix& C) const override {
    const Matrix p = implied(C);
    const bool normalised = ((p.rowwise().sum().array() - 1).abs() <= kDomainRounding).all();
    return normalised ? entropy(p) : kOutside;
  }

  // Rows must go on summing to zero. So every row's probabilities are mixed with one distribution,
  // by the least share for which some distribution gives each class its due.
  Matrix balanced(const Matrix& C) const override {
    const RowVector due = weights_.transpose().lazyProduct(Y_), excess = C.colwise().sum();
    const double odds = std::max(0.0, (-excess.array() / due.array()).maxCoeff());
    const Matrix towards = (odds * Y_).rowwise() - (odds * due + excess) / weights_.sum();
    return (C + weights_.asDiagonal() * towards) / (1 + odds);
  }

 private:
  static Matrix log_probabilities(const Matrix& Z) {
    const Vector largest = Z.rowwise().maxCoeff();
    const Matrix shifted = Z.colwise() - largest, odds = shifted.array().exp();
    const Vector totals = odds.rowwise().sum();
    return shifted.colwise() - totals.array().log().matrix().eval();
  }
};

}  // namespace rkbs
