// Losses of the residual, each the largest value of <C, Y - Z> - stiffness / 2 * |C|^2 over a
// convex set of C. Row j of C is measured in units of its weight.
#pragma once

#include <algorithm>
#include <vector>

#include "rkbs/loss/loss.hpp"

namespace rkbs {

class ResidualLoss : public Loss {
 public:
  ResidualLoss(Matrix Y, const Vector& weights, double stiffness, const Softening& softening)
      : Y_(std::move(Y)),
        weights_(weights.replicate(1, Y_.cols())),
        centre_(softening.centre.cwiseQuotient(weights_)),
        stiffness_(stiffness),
        softness_(softening.softness) {}

  double surrogate(const Matrix& Z, Matrix& C) const override {
    C = unconstrained(Z);
    project(C);
    const auto c = C.array();
    const double total = (weights_.array() * (c * (Y_ - Z).array() - stiffness_ / 2 * c.square() -
                                              softness_ / 2 * (c - centre_.array()).square()))
                             .sum();
    C.array() *= weights_.array();
    return total;
  }

  double dual_value(const Matrix& C) const override {
    const Matrix unit = C.cwiseQuotient(weights_);
    Matrix nearest = unit;
    project(nearest);
    if (!((unit - nearest).array().abs() <= kDomainRounding * unit.cwiseAbs().maxCoeff()).all()) {
      return kOutside;
    }
    return C.cwiseProduct(Y_ - stiffness_ / 2 * unit).sum();
  }

 protected:
  // Onto the convex set, for weights of 1.
  virtual void project(Matrix& C) const = 0;

  Matrix unconstrained(const Matrix& Z) const {
    return (Y_ - Z + softness_ * centre_) * (1 / (stiffness_ + softness_));
  }
  Matrix full_curvature() const { return weights_ / (stiffness_ + softness_); }

  Matrix Y_, weights_, centre_;
  double stiffness_, softness_;
};

// Each entry of C lies in [low, high]: squared, Huber, absolute, quantile and equality.
class BoxLoss final : public ResidualLoss {
 public:
  BoxLoss(Matrix Y, const Vector& weights, double stiffness, double low, double high,
          const Softening& softening)
      : ResidualLoss(std::move(Y), weights, stiffness, softening), low_(low), high_(high) {}

  double value(const Matrix& Z) const override {
    const auto entry = [this](double r) {
      if (stiffness_ == 0) return std::isinf(high_) ? 0 : std::max(low_ * r, high_ * r);
      const double c = std::clamp(r / stiffness_, low_, high_);
      return c * (r - stiffness_ / 2 * c);
    };
    return (Y_ - Z).unaryExpr(entry).cwiseProduct(weights_).sum();
  }

  Hessian hessian(const Matrix& Z, double damping) const override {
    const auto share = [=, this](double c) {
      return low_ <= c && c <= high_ ? 1
                                     : damping * (high_ - low_) / (2 * std::abs(c) + high_ - low_);
    };
    return {unconstrained(Z).unaryExpr(share).cwiseProduct(full_curvature())};
  }

 private:
  void project(Matrix& C) const override { C = C.cwiseMax(low_).cwiseMin(high_); }

  double low_, high_;
};

// Each row of C lies in the unit ball: the sum of the residuals' Euclidean norms.
class EuclideanLoss final : public ResidualLoss {
 public:
  EuclideanLoss(Matrix Y, const Vector& weights, const Softening& softening)
      : ResidualLoss(std::move(Y), weights, 0, softening) {}

  double value(const Matrix& Z) const override {
    return (Y_ - Z).rowwise().norm().dot(weights_.col(0));
  }

  Hessian hessian(const Matrix& Z, double damping) const override {
    Hessian result{full_curvature(), unconstrained(Z)};
    for (Index j = 0; j < Z.rows(); ++j) {
      const double length = result.u.row(j).norm();
      result.diagonal.row(j) /= std::max(1.0, length);
      result.u.row(j) *= length > 1 ? std::sqrt((1 - damping) * result.diagonal(j, 0)) / length : 0;
    }
    return result;
  }

 private:
  void project(Matrix& C) const override {
    for (auto row : C.rowwise()) row /= std::max(1.0, row.norm());
  }
};

// The entries of |C| sum to at most 1: the largest absolute residual. Repeating a row does not
// change a maximum, so weights play no part.
class MaximumLoss final : public ResidualLoss {
 public:
  MaximumLoss(const Matrix& Y, const Softening& softening)
      : ResidualLoss(Y, Vector::Ones(Y.rows()), 0, softening) {}

  double value(const Matrix& Z) const override { return (Y_ - Z).cwiseAbs().maxCoeff(); }

  Hessian hessian(const Matrix& Z, double damping) const override {
    const Matrix C = unconstrained(Z);
    const double cut = threshold(C);
    if (cut == 0) return {full_curvature()};
    const Matrix extreme = (C.array().abs() > cut).cast<double>();
    const double count = std::max(1.0, extreme.sum());
    return {extreme.cwiseMax(damping * count / C.size()) / softness_,
            extreme.cwiseProduct(C.cwiseSign()) * std::sqrt((1 - damping) / (softness_ * count)),
            false};
  }

 private:
  // By how much every entry must shrink for |C| to sum to 1.
  static double threshold(const Matrix& C) {
    std::vector<double> sizes(C.size());
    std::ranges::copy(C.reshaped().cwiseAbs(), sizes.begin());
    double cut = 0;
    for (bool shrinking = true; shrinking && !sizes.empty();) {
      double total = 0;
      for (double size : sizes) total += size;
      cut = std::max(0.0, (total - 1) / sizes.size());
      shrinking = std::erase_if(sizes, [cut](double size) { return size < cut; }) > 0;
    }
    return cut;
  }

  void project(Matrix& C) const override {
    const double cut = threshold(C);
    C -= C.cwiseMax(-cut).cwiseMin(cut).eval();
    C /= std::max(1.0, C.cwiseAbs().sum());
  }
};

}  // namespace rkbs
