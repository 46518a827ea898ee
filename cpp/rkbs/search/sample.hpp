// Starts for the peak search.
#pragma once

#include <cstdint>

#include "rkbs/network/space.hpp"
#include "rkbs/parallel.hpp"

namespace rkbs {

// Starts number `first` to `first + count` of the sequence that `key` names.
//
// Without `parents` they are fresh: each layer has about the norm that it has at a peak, and its
// hyperplanes pass through rows of X in isotropic, sparse or whitened directions. With `parents`,
// each is a parent that is jittered, or has one unit replaced.
Matrix sample(const Space& space, const Matrix& X, const Matrix& parents, std::uint64_t key,
              Index first, Index count, Control& control);

}  // namespace rkbs
