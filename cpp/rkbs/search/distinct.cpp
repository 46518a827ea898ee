#include "rkbs/search/distinct.hpp"

#include <map>

#include "rkbs/base/random.hpp"
#include "rkbs/network/kernel.hpp"

namespace rkbs {
namespace {

constexpr int kBuckets = 32;               // keeps a distance to about an eighth of itself
constexpr Index kAtomsInTask = 32;         // which repay tiling X
constexpr double kNoise = 1e-13;           // a variation below this share of the mean is rounding
constexpr Index kRowsBetweenChecks = 256;  // for Ctrl-C
using Sketch = Eigen::Matrix<double, 1, kBuckets>;

// Each atom's values, added into buckets with random factors and scaled to length 1. Their mean
// counts for no more than their variation about it, or deep atoms, which are nearly constant, would
// all look alike.
std::vector<Sketch> sketches(const Space& space, const Matrix& X, const MatrixView& thetas,
                             Control& control) {
  const Index m = X.rows(), t = space.outputs();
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

  std::vector<Sketch> result(thetas.rows(), Sketch::Constant(NAN));
  control.for_ranges(thetas.rows(), kAtomsInTask, [&](Index begin, Index end) {
    if (control.expired()) return;
    Control serial(1);
    Matrix values = Matrix::Zero(end - begin, factors.size());
    kernel(space, X, thetas.middleRows(begin, end - begin), values.leftCols(m * t), serial);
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
  return result;
}

}  // namespace

Indices leaders(const Space& space, const Matrix& X, const MatrixView& thetas, double radius,
                Index limit, Control& control) {
  const std::vector<Sketch> sketch = sketches(space, X, thetas, control);
  Indices result = Indices::Constant(thetas.rows(), -1);
  std::multimap<double, Index> found;  // by first coordinate, which narrows the comparisons
  for (Index i = 0, count = 0; i < thetas.rows(); ++i) {
    if (i % kRowsBetweenChecks == 0) control.checkpoint();
    const double key = sketch[i][0];
    auto entry = std::isnan(key) ? found.end() : found.lower_bound(key - radius);
    for (; entry != found.end() && entry->first <= key + radius; ++entry) {
      const Index other = entry->second;
      const bool earlier = result[i] < 0 || other < result[i];
      if (earlier && (sketch[i] - sketch[other]).squaredNorm() <= radius * radius) {
        result[i] = other;
      }
    }
    if (result[i] >= 0 || count == limit) continue;
    result[i] = i;
    ++count;
    if (!std::isnan(key)) found.emplace(key, i);
  }
  return result;
}

}  // namespace rkbs
