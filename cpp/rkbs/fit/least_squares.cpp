#include "rkbs/fit/least_squares.hpp"

namespace rkbs {

Vector least_squares(const Matrix& columns, const Vector& target, Control& control) {
  const Index n = columns.rows();
  Matrix Q = columns, R = Matrix::Zero(n, n);
  for (Index i = 0; i < n; ++i) {
    control.expired();
    for (int pass = 0; pass < 2; ++pass) {
      const Vector overlap = Q.topRows(i) * Q.row(i).transpose();
      Q.row(i) -= overlap.transpose() * Q.topRows(i);
      R.col(i).head(i) += overlap;
    }
    const double length = Q.row(i).norm();
    const bool independent = length > 1e-14 * columns.row(i).norm();
    R(i, i) = independent ? length : 1;
    Q.row(i) *= independent ? 1 / length : 0;
  }
  return R.triangularView<Eigen::Upper>().solve(Q * target);
}

}  // namespace rkbs
