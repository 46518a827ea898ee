// Starts for the peak search.
#pragma once

#include <cstdint>
#include <vector>

#include "rkbs/base/parallel.hpp"
#include "rkbs/base/random.hpp"
#include "rkbs/network/moments.hpp"
#include "rkbs/search/products.hpp"

namespace rkbs {

// The information, besides the data, that determines the distribution of the starts.
struct Origins {
  // Cumulative weights for drawing the rows of X that a hyperplane passes through. It may be empty.
  Vector emphasis = {};
  // The thetas to mutate. If there are none, every start is fresh.
  Matrix parents = {};
  // With parents, the sequence of starts alternates between `run` fresh starts and `run` mutations.
  Index run = 1;
  // Whether each first-layer unit uses only a few inputs, and gives them equal importance.
  bool sparse = false;
  // The inputs that a sparse unit uses. If this is empty, each unit draws its own.
  InputSet inputs = {};
};

// A Sampler draws starts of two kinds. In a fresh start, each layer has about the norm that it has
// at a peak, and its hyperplanes pass close to rows of X, in isotropic, sparse or whitened
// directions. A mutation is a parent with noise added or with one unit replaced, and sometimes with
// one input mirrored. The space and X must outlive the sampler.
class Sampler {
 public:
  Sampler(const Space& space, const Matrix& X);

  // Returns `count` starts, from number `first` on, of the random sequence that `key` names.
  // Returns no starts if the time ends.
  Matrix operator()(const Origins& origins, std::uint64_t key, Index first, Index count,
                    Control& control) const;

  // Like the overload above, for the starts with the given numbers.
  Matrix operator()(const Origins& origins, std::uint64_t key, const std::vector<Index>& numbers,
                    Control& control) const;

 private:
  class Draw;

  const Space& space_;
  const Matrix& X_;
  Moments moments_;      // the means and standard deviations of X's columns
  GainRange gains_;      // the range of a first-layer unit's gain
  double layer_radius_;  // the norm that a layer usually has at a peak
  double farthest_;      // the largest factor by which a start multiplies layer_radius_
  // The Cholesky factor of the inputs' correlation matrix. It is empty if there are too many
  // inputs.
  Matrix root_;
};

}  // namespace rkbs
