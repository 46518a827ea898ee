#include "rkbs/search/distinct.hpp"

#include "rkbs/base/random.hpp"
#include "rkbs/network/kernel.hpp"

namespace rkbs {
namespace {

constexpr Index kAtomsInTask = 32;         // which repay tiling X
constexpr double kNoise = 1e-13;           // a variation below this share of the mean is rounding
constexpr Index kRowsBetweenChecks = 256;  // for Ctrl-C

}  // namespace

// Each atom's values, added into buckets with random factors and scaled to length 1. Their mean
// counts for no more than their variation about it, or deep atoms, which are nearly constant, would
// all look alike.
void Catalogue::sketch(const MatrixView& thetas, Control& control) {
  const Index m = X_.rows(), t = space_.outputs();
  RowVector factors(ceil_div(m * t, kBuckets) * kBuckets);
  Random random(0, 0);
  for (double& factor : factors) factor = (random.chance(0.5) ? 1 : -1) * (1 + random.uniform());
  const auto project = [&](const RowVector& values) {
    Sketch sum = Sketch::Zero();
    for (Index at = 0; at < factors.size(); at += kBuckets) {
      sum += values.segment<kBuckets>(at).cwiseProduct(factors.segment<kBuckets>(at));
    }
    return sum;
  };
  Eigen::Matrix<double, Eigen::Dynamic, kBuckets> constants =
      decltype(constants)::Zero(t, kBuckets);
  for (Index at = 0; at < m * t; ++at) constants(at % t, at % kBuckets) += factors[at];

  sketches_.resize(size() + thetas.rows(), Sketch::Constant(NAN));
  Sketch* result = sketches_.data() + size() - thetas.rows();
  control.for_ranges(thetas.rows(), kAtomsInTask, [&](Index begin, Index end) {
    if (control.expired()) return;
    Control serial(1);
    Matrix values = Matrix::Zero(end - begin, factors.size());
    kernel(space_, X_, thetas.middleRows(begin, end - begin), values.leftCols(m * t), serial);
    for (Index i = begin; i < end; ++i) {
      const RowVector row = values.row(i - begin);
      const RowVector means = t == 1 ? RowVector::Constant(1, row.sum() / m).eval()
                                     : Matrix::Map(row.data(), m, t).colwise().mean();
      const Sketch level = means.lazyProduct(constants), variation = project(row) - level;
      const double share = variation.stableNorm() / level.stableNorm();
      result[i] = variation + (share > kNoise && share < 1 ? share : 1) * level;
      result[i].stableNormalize();
    }
  });
}

Indices Catalogue::enter(const MatrixView& thetas, Index limit, Control& control) {
  const Index first = size();
  sketch(thetas, control);
  Indices leaders = Indices::Constant(thetas.rows(), -1);
  for (Index i = first; i < size(); ++i) {
    if (i % kRowsBetweenChecks == 0) control.checkpoint();
    Index& leader = leaders[i - first];
    const double key = sketches_[i][0];
    auto entry = std::isnan(key) ? entries_.end() : entries_.lower_bound(key - radius_);
    for (; entry != entries_.end() && entry->first <= key + radius_; ++entry) {
      const Index other = entry->second;
      if (leader >= 0 && other > leader) continue;
      if ((sketches_[i] - sketches_[other]).squaredNorm() <= radius_ * radius_) leader = other;
    }
    if (leader >= 0 || limit == 0) continue;
    leader = i;
    --limit;
    if (!std::isnan(key)) entries_.emplace(key, i);
  }
  return leaders;
}

}  // namespace rkbs
