#include "rkbs/network/observations.hpp"

#include "rkbs/base/dense.hpp"
#include "rkbs/network/expansion.hpp"

namespace rkbs {
namespace {

Matrix checked(const Space& space, Matrix X) {
  space.check_inputs(X);
  require(X.allFinite(), "X must be finite");
  return X;
}

double typical_atom_size(const Space& space, const Matrix& X) {
  const double layer = space.layer_radius(), input = std::sqrt(X.squaredNorm() / X.size());
  const double degree = std::pow(std::max(1.0, growth_of(space.activation)), space.depth() - 1);
  return layer * std::pow(std::max(1.0, layer), space.hidden_growth()) *
         std::pow(std::max(1.0, input), degree);
}

}  // namespace

Observations::Observations(Space space, Matrix X, std::optional<Operator> A, Matrix unpenalised)
    : space_(std::move(space)),
      X_(checked(space_, std::move(X))),
      A_(std::move(A)),
      constant_(observed(Matrix::Ones(X_.rows(), 1))),
      unpenalised_(unpenalised.size() > 0 ? std::move(unpenalised) : Matrix(constant_)),
      moments_(column_moments(X_)),
      atom_size_(typical_atom_size(space_, X_)),
      input_norms_(X_.rows()) {
  require(unpenalised_.rows() == count(), "unpenalised needs a row for each observation");
  for (Index j = 0; j < X_.rows(); ++j) {
    input_norms_[j] = std::sqrt(1 + (X_.row(j) - moments_.centre.transpose()).squaredNorm());
  }
}

void Observations::add_intercept(Matrix& Z, const RowVector& intercept) const {
  require(intercept.size() == unpenalised_.cols() * Z.cols(),
          "an intercept needs an entry for each unpenalised function and output");
  add_product(Z, 1, unpenalised_, Matrix::Map(intercept.data(), unpenalised_.cols(), Z.cols()));
}

RowVector Observations::intercept_gradient(const Matrix& C) const {
  Matrix gradient = Matrix::Zero(unpenalised_.cols(), C.cols());
  add_product(gradient, 1, Matrix(unpenalised_.transpose()), C);
  return RowVector::Map(gradient.data(), gradient.size());
}

Matrix Observations::predict(const Matrix& thetas, const Vector& coefficients,
                             const RowVector& intercept, Control& control) const {
  require(coefficients.size() == thetas.rows(), "coefficients needs an entry for each theta");
  std::vector<Index> used;
  for (Index i = 0; i < coefficients.size(); ++i) {
    if (coefficients[i] != 0) used.push_back(i);
  }
  Matrix Z = Matrix::Zero(count(), space_.outputs());
  if (!used.empty()) {
    const Expansion f(space_, thetas(used, Eigen::all), coefficients(used),
                      RowVector::Zero(Z.cols()));
    Z = observed(f.on_tiles(atom_tiles<double>(), control));
  }
  add_intercept(Z, intercept);
  return Z;
}

void Observations::observe_atoms(const MatrixView& thetas, Eigen::Ref<Matrix> out,
                                 Control& control) const {
  if (!A_) return tiled_kernel(space_, row_tiles(), thetas, out, control);
  const Index m = X_.rows(), t = space_.outputs();
  require(out.rows() == thetas.rows() && out.cols() == count() * t,
          "out needs a row for each theta, and a column for each observation and output");
  control.for_ranges(thetas.rows(), Operator::kAtomsInBlock, [&](Index begin, Index end) {
    Control serial(1);
    Matrix values(end - begin, m * t), columns(m, values.rows() * t);
    tiled_kernel(space_, row_tiles(), thetas.middleRows(begin, end - begin), values, serial);
    for (Index i = 0; i < values.rows(); ++i)
      columns.middleCols(i * t, t) = Matrix::Map(&values(i, 0), m, t);
    const Matrix seen = observed(std::move(columns));
    for (Index i = 0; i < values.rows(); ++i) {
      Matrix::Map(&out(begin + i, 0), count(), t) = seen.middleCols(i * t, t);
    }
  });
}

}  // namespace rkbs
