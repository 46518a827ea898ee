#include "rkbs/fit/gram.hpp"

#include "rkbs/base/dense.hpp"
#include "rkbs/network/kernel.hpp"

namespace rkbs {
namespace {

constexpr Index kChunkEntries = 1024;  // of each atom at a time, which keeps a block in cache
constexpr Index kBlock = 96;           // atoms in a task

// Adds sign * A A^T to the blocks of `sum` on and below the diagonal.
void add_square(const Matrix& A, double sign, Matrix& sum, Control& control) {
  const Index block = A.rows() > 8 * kBlock ? 2 * kBlock : kBlock;  // larger ones pack A less often
  const Index blocks = ceil_div(A.rows(), block);
  control.for_each(blocks * blocks, [&](Index task) {
    const Index i = task / blocks * block, j = task % blocks * block;
    if (j > i) return;
    const Index rows = std::min(block, A.rows() - i), columns = std::min(block, A.rows() - j);
    add_outer(sum.block(i, j, rows, columns), sign, A.middleRows(i, rows),
              A.middleRows(j, columns));
  });
}

}  // namespace

Matrix gram(const Problem& problem, const Matrix& thetas, const Hessian& hessian,
            Control& control) {
  const Index n = thetas.rows(), m = problem.X.rows(), t = problem.space.outputs();
  const Index size = n + (problem.intercept ? t : 0);
  const Index chunk = ceil_div(m, ceil_div(m * t, kChunkEntries));
  const bool coupled = hessian.u.size() > 0;
  Matrix sum = Matrix::Zero(size, size), A, along;
  Matrix total_along = Matrix::Zero(size, 1);

  for (Index first = 0; first < m && !control.expired(); first += chunk) {
    const Index rows = std::min(chunk, m - first);
    A.resize(size, rows * t);
    along.resize(size, coupled ? rows : 0);
    kernel(problem.space, problem.X.middleRows(first, rows), thetas, A.topRows(n), control);
    A.bottomRows(size - n) = Matrix::Identity(size - n, t).replicate(1, rows);
    const RowVector root = RowVector::Map(&hessian.diagonal(first, 0), rows * t).cwiseSqrt();
    control.for_ranges(size, kBlock, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        if (coupled) {
          const auto values = Matrix::Map(&A(i, 0), rows, t);
          along.row(i) = values.cwiseProduct(hessian.u.middleRows(first, rows)).rowwise().sum();
        }
        A.row(i).array() *= root.array();
      }
    });
    add_square(A, 1, sum, control);
    if (coupled && hessian.by_row) add_square(along, -1, sum, control);
    if (coupled && !hessian.by_row) total_along += along.rowwise().sum();
  }
  if (coupled && !hessian.by_row) add_square(total_along, -1, sum, control);
  control.for_ranges(size, kBlock, [&](Index begin, Index end) {
    for (Index j = begin; j < size; ++j) {
      for (Index i = begin; i < std::min(end, j); ++i) sum(i, j) = sum(j, i);
    }
  });
  return sum;
}

}  // namespace rkbs
