#include "rkbs/search/distinct.hpp"

#include <map>

#include "rkbs/network/kernel.hpp"
#include "rkbs/search/random.hpp"

namespace rkbs {
namespace {

constexpr int kBuckets = 32;
using Sketch = Eigen::Matrix<double, 1, kBuckets>;

// Each atom's values, added into buckets with random factors and scaled to length 1.
std::vector<Sketch> sketches(const Space& space, const Matrix& X, const MatrixView& thetas,
                             Control& control) {
  const Index length = X.rows() * space.outputs(), folds = ceil_div(length, kBuckets);
  RowVector factors(folds * kBuckets);
  Random random(0, 0);
  for (double& factor : factors) factor = (random.chance(0.5) ? 1 : -1) * (1 + random.uniform());

  std::vector<Sketch> result(thetas.rows(), Sketch::Zero());
  control.for_ranges(thetas.rows(), 32, [&](Index begin, Index end) {
    Control serial(1);
    Matrix values = Matrix::Zero(end - begin, factors.size());
    kernel(space, X, thetas.middleRows(begin, end - begin), values.leftCols(length), serial);
    for (Index i = begin; i < end; ++i) {
      for (Index at = 0; at < factors.size(); at += kBuckets) {
        result[i] +=
            values.row(i - begin).segment<kBuckets>(at).cwiseProduct(factors.segment<kBuckets>(at));
      }
      result[i].stableNormalize();
    }
  });
  return result;
}

}  // namespace

Eigen::VectorX<Index> leaders(const Space& space, const Matrix& X, const MatrixView& thetas,
                              double radius, Index limit, Control& control) {
  const std::vector<Sketch> sketch = sketches(space, X, thetas, control);
  Eigen::VectorX<Index> result = Eigen::VectorX<Index>::Constant(thetas.rows(), -1);
  std::multimap<double, Index> found;  // by first coordinate, which narrows the comparisons
  for (Index i = 0; i < thetas.rows(); ++i) {
    if (i % 256 == 0) control.expired();
    const auto last = found.upper_bound(sketch[i][0] + radius);
    for (auto entry = found.lower_bound(sketch[i][0] - radius); entry != last; ++entry) {
      const Index other = entry->second;
      const bool earlier = result[i] < 0 || other < result[i];
      if (earlier && (sketch[i] - sketch[other]).squaredNorm() <= radius * radius)
        result[i] = other;
    }
    if (result[i] < 0 && std::ssize(found) < limit) found.emplace(sketch[i][0], result[i] = i);
  }
  return result;
}

}  // namespace rkbs
