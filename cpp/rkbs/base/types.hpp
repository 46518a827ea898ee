// Dense arrays, row-major as in NumPy: X is (m, s), Y and C are (m, t), thetas is (n, P).
#pragma once

#include <Eigen/Core>

namespace rkbs {

using Index = Eigen::Index;
using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXd;
using RowVector = Eigen::RowVectorXd;
using Indices = Eigen::VectorX<Index>;

// Never reduce with Eigen over a view of a caller's buffer: the order of its sums depends on the
// address, and results must not.
using MatrixView = Eigen::Ref<const Matrix>;

constexpr Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }

}  // namespace rkbs
