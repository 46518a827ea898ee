#include "rkbs/fit/thin.hpp"

#include <Eigen/QR>
#include <vector>

#include "rkbs/network/kernel.hpp"

namespace rkbs {
namespace {

constexpr Index kMostSpare = 256;  // atoms dropped in one pass, which bounds its memory

// Recombines the orthonormal rows of `moves` into one fewer, none of which changes this entry.
void freeze(Matrix& moves, Index entry) {
  Vector column = moves.col(entry), workspace(moves.cols());
  double tau = 0, length = 0;
  column.makeHouseholderInPlace(tau, length);
  moves.applyHouseholderOnTheLeft(column.tail(column.size() - 1), tau, workspace.data());
  moves = moves.bottomRows(moves.rows() - 1).eval();
  moves.col(entry).setZero();
}

// Each row of `values` is an atom's. Zeroes as many coefficients as there are more rows than
// columns.
void eliminate(const Matrix& values, Vector& coefficients) {
  const Index n = values.rows();
  Eigen::MatrixXd spare = Eigen::MatrixXd::Identity(n, n).rightCols(n - values.cols());
  spare.applyOnTheLeft(Eigen::HouseholderQR<Eigen::MatrixXd>(values).householderQ());
  Matrix moves = spare.transpose();  // of the coefficients, that change no prediction
  while (moves.rows() > 0) {
    const Vector fall = moves.row(0) * (moves.row(0).sum() < 0 ? -1 : 1);
    Index first = 0;
    const double step =
        (fall.array() > 0).select(coefficients.cwiseQuotient(fall), INFINITY).minCoeff(&first);
    coefficients = (coefficients - step * fall).cwiseMax(0);
    coefficients[first] = 0;
    freeze(moves, first);
  }
}

}  // namespace

void thin(const Space& space, const Matrix& X, Atoms& atoms, Control& control) {
  const Index most = X.rows() * space.outputs(), count = atoms.coefficients.size();
  std::vector<Index> rows;
  for (Index next = 0; next < count;) {
    while (next < count && std::ssize(rows) < most + kMostSpare) rows.push_back(next++);
    if (std::ssize(rows) <= most) return;
    const Indices members = Indices::Map(rows.data(), rows.size());
    Matrix values(rows.size(), most);
    kernel(space, X, Matrix(atoms.thetas(members, Eigen::all)), values, control);
    Vector coefficients = atoms.coefficients(members);
    eliminate(values, coefficients);
    atoms.coefficients(members) = coefficients;
    std::erase_if(rows, [&](Index i) { return atoms.coefficients[i] == 0; });
  }
}

}  // namespace rkbs
