#include "rkbs/base/dense.hpp"

namespace rkbs {
namespace {

constexpr Index kPanel = 48;  // rows of a factor that are made together, by matrix products

}  // namespace

double length(const Matrix& A) {
  const double largest = A.cwiseAbs().maxCoeff();
  return largest > 0 ? largest * (A / largest).norm() : largest;
}

void add_product(Eigen::Ref<Matrix> sum, double factor, const MatrixView& A, const MatrixView& B) {
  sum.noalias() += factor * A * B;
}

void add_outer(Eigen::Ref<Matrix> sum, double factor, const MatrixView& A, const MatrixView& B) {
  sum.noalias() += factor * A * B.transpose();
}

void factorise(Eigen::Ref<Matrix> H, double ridge, Control& control) {
  const Index n = H.rows();
  const Vector diagonal = H.diagonal();
  for (Index first = 0; first < n && !control.expired(); first += kPanel) {
    const Index count = std::min(kPanel, n - first);
    const Matrix above = H.block(0, first, first, count).transpose();
    control.for_ranges(n - first, 4 * kPanel, [&](Index begin, Index end) {
      add_product(H.block(first, first + begin, count, end - begin), -1, above,
                  H.block(0, first + begin, first, end - begin));
    });
    RowVector column(count);
    for (Index i = first; i < first + count; ++i) {
      auto row = H.block(i, i, 1, n - i);
      for (Index k = first; k < i; ++k) column[k - first] = H(k, i);
      add_product(row, -1, column.head(i - first), H.block(first, i, i - first, n - i));
      const double root = pivot_root(H(i, i), diagonal[i], ridge);
      row *= 1 / root;
      H(i, i) = root;
    }
  }
}

void solve_upper(const MatrixView& R, Eigen::Ref<Vector> x) {
  R.triangularView<Eigen::Upper>().solveInPlace(x);
}

void solve_transposed(const MatrixView& R, Eigen::Ref<Vector> x) {
  R.transpose().triangularView<Eigen::Lower>().solveInPlace(x);
}

}  // namespace rkbs
