// Telling atoms apart by their values on the data, since many thetas give one function.
#pragma once

#include <map>
#include <vector>

#include "rkbs/base/parallel.hpp"
#include "rkbs/network/space.hpp"

namespace rkbs {

// Atoms that differ on the data by more than a relative distance. That is measured on a random
// projection, so it is approximate. The space and X must outlive the catalogue.
class Catalogue {
 public:
  Catalogue(const Space& space, const Matrix& X, double radius)
      : space_(space), X_(X), radius_(radius) {}

  // Numbers the rows of thetas on from all earlier ones, and returns for each its leader: the first
  // entry that is near it, or else itself, which becomes an entry. Once `limit` rows have become
  // entries, such a row gets -1. Rows that are not reached before the time ends lead themselves.
  Indices enter(const MatrixView& thetas, Index limit, Control& control);

  Index size() const { return std::ssize(sketches_); }

 private:
  static constexpr int kBuckets = 32;  // keeps a distance to about an eighth of itself
  using Sketch = Eigen::Matrix<double, 1, kBuckets>;

  void sketch(const MatrixView& thetas, Control& control);

  const Space& space_;
  const Matrix& X_;
  double radius_;
  std::vector<Sketch> sketches_;
  std::multimap<double, Index> entries_;  // by first coordinate, which narrows the comparisons
};

inline Indices leaders(const Space& space, const Matrix& X, const MatrixView& thetas, double radius,
                       Index limit, Control& control) {
  return Catalogue(space, X, radius).enter(thetas, limit, control);
}

}  // namespace rkbs
