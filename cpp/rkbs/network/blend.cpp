#include "rkbs/network/blend.hpp"

#include "rkbs/base/require.hpp"

namespace rkbs {
namespace {

// The distance from a ramp, in ramp widths, to which inputs are clamped. The ramp is flat that far
// out, and the clamp prevents overflow.
constexpr double kFar = 1e30;
// The bound on the magnitude of exp's argument. Both exp(700) and exp(-700) are normal doubles.
constexpr double kLargestLog = 700;
// The number of rows in a parallel task. It is a whole number of tiles, and small enough that the
// rows' features stay in the cache.
constexpr Index kRowsInTask = 192;

Matrix exponential_of(const Matrix& Z) {
  return Z.unaryExpr([](double z) { return std::exp(std::clamp(z, -kLargestLog, kLargestLog)); });
}

}  // namespace

Ramps::Ramps(Indices source, Vector missing, Vector offset, const Matrix& low, const Matrix& width,
             const Matrix& height, double softness)
    : source_(std::move(source)),
      ends_(source_.size()),
      missing_(std::move(missing)),
      offset_(std::move(offset)),
      low_((height.array() != 0).count()),
      steepness_(low_.size()),
      height_(low_.size()),
      softness_(softness) {
  const Index features = source_.size();
  require(missing_.size() == features && offset_.size() == features && height.rows() == features,
          "ramps need a source, a missing value, an offset and a row of heights for each feature");
  for (const Matrix* each : {&low, &width}) {
    require(each->rows() == features && each->cols() == height.cols(),
            "low, width and height must have the same shape");
  }
  for (Index i = 0, at = 0; i < source_.size(); ends_[i++] = at) {
    for (Index k = 0; k < height.cols(); ++k) {
      if (height(i, k) == 0) continue;
      low_[at] = low(i, k), steepness_[at] = 1 / width(i, k), height_[at++] = height(i, k);
    }
  }
}

template <bool Slopes>
Matrix Ramps::sums(const MatrixView& X) const {
  require(source_.minCoeff() >= 0 && source_.maxCoeff() < X.cols(), "X lacks a ramp's column");
  Matrix result(X.rows(), source_.size());
  using V = Pack<double>;
  for (Index first = 0; first < X.rows(); first += kLanes<double>) {
    const Index lanes = std::min<Index>(kLanes<double>, X.rows() - first);
    for (Index i = 0, at = 0; i < source_.size(); ++i) {
      V x{}, sum = splat<V>(Slopes ? 0 : offset_[i]);
      for (int lane = 0; lane < kLanes<double>; ++lane) {
        x[lane] = X(first + std::min<Index>(lane, lanes - 1), source_[i]);
      }
      for (; at < ends_[i]; ++at) {
        const V u = clamp_lanes((x - low_[at]) * steepness_[at], -kFar, kFar);
        const V inside = clamp_lanes(u, 0, 1), beyond = u - inside;
        const V fade = softness_ / (softness_ + larger(beyond, -beyond));
        sum += height_[at] * (Slopes ? steepness_[at] * fade * fade : inside + beyond * fade);
      }
      sum = x == x ? sum : splat<V>(Slopes ? 0 : missing_[i]);
      for (int lane = 0; lane < lanes; ++lane) result(first + lane, i) = sum[lane];
    }
  }
  return result;
}
template Matrix Ramps::sums<false>(const MatrixView&) const;
template Matrix Ramps::sums<true>(const MatrixView&) const;

Blend::Blend(std::vector<Part> parts) : parts_(std::move(parts)) {
  require(!parts_.empty(), "a blend needs a part");
  for (const Part& part : parts_) {
    require(part.function.outputs() == parts_[0].function.outputs(), "parts differ in outputs");
  }
}

Matrix Blend::operator()(const MatrixView& X, Control& control) const {
  Matrix Z = Matrix::Zero(X.rows(), parts_[0].function.outputs());
  control.for_ranges(X.rows(), kRowsInTask, [&](Index begin, Index end) {
    Control serial(1);
    for (const auto& [ramps, function, exponential] : parts_) {
      const Matrix values = function(ramps.values(X.middleRows(begin, end - begin)), serial);
      Z.middleRows(begin, end - begin) +=
          exponential ? Matrix(exponential * exponential_of(values)) : values;
    }
  });
  return Z;
}

Matrix Blend::jacobian(const MatrixView& X, Control& control) const {
  const Index t = parts_[0].function.outputs(), s = X.cols();
  Matrix J = Matrix::Zero(X.rows(), t * s);
  control.for_ranges(X.rows(), kRowsInTask, [&](Index begin, Index end) {
    Control serial(1);
    const auto rows = X.middleRows(begin, end - begin);
    for (const auto& [ramps, function, exponential] : parts_) {
      const Matrix features = ramps.values(rows), slopes = ramps.slopes(rows);
      const Matrix inner = function.jacobian(features, serial);
      Matrix outer = Matrix::Ones(rows.rows(), t);
      if (exponential) outer = exponential * exponential_of(function(features, serial));
      for (Index j = 0; j < rows.rows(); ++j) {
        for (Index k = 0; k < t; ++k) {
          for (Index i = 0; i < features.cols(); ++i) {
            J(begin + j, k * s + ramps.source()[i]) +=
                outer(j, k) * inner(j, k * features.cols() + i) * slopes(j, i);
          }
        }
      }
    }
  });
  return J;
}

}  // namespace rkbs
