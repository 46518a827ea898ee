// Starts for the peak search.
#pragma once

#include <cstdint>

#include "rkbs/network/space.hpp"
#include "rkbs/parallel.hpp"

namespace rkbs {

// What starts are drawn from.
struct Origins {
  Matrix anchors;  // rows of X that matter more, each as often as it matters; may be empty
  Matrix parents;  // thetas; may be empty
  Index run = 1;   // with parents, runs of this many fresh starts and mutations take turns
};

// Starts number `first` to `first + count` of the sequence that `key` names.
//
// In a fresh start each layer has about the norm that it has at a peak, and its hyperplanes pass
// through rows of X or anchors, in isotropic, sparse or whitened directions. A mutation is a parent
// that is jittered, or has one unit replaced.
Matrix sample(const Space& space, const Matrix& X, const Origins& origins, std::uint64_t key,
              Index first, Index count, Control& control);

}  // namespace rkbs
