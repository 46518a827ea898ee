#include "rkbs/proof/proof.hpp"

#include "rkbs/base/require.hpp"
#include "rkbs/proof/affine.hpp"
#include "rkbs/proof/sphere.hpp"

namespace rkbs {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
// The relative error allowed for evaluating a closed form. It is hundreds of times the unit
// roundoff.
constexpr double kFormulaError = 1e-13;
// Numbers from 1 / kRange to kRange have squares that neither underflow nor overflow.
constexpr double kRange = 1e150;
// The number of bisections, which narrow the range from 1 / kRange to kRange to one rounding error.
constexpr int kBisections = 70;
// The weight that `sparse_basis` gives to a well-conditioned basis, relative to having few kinks in
// a box.
constexpr double kConditioning = 0.07;
// The number of sweeps over all pairs of columns in `sparse_basis`. More hardly change the basis.
constexpr int kSweeps = 4;
// The most regions that the work is split into. They are enough to keep many threads busy.
constexpr int kMostShares = 2048;

// Returns whether the Sphere geometry applies, which needs one hidden rectifier layer. It cannot
// follow the cone of a monotone space, because its boxes lie in a skew basis and each also stands
// for its mirror image.
bool on_sphere(const Space& space) {
  return space.depth() == 2 && space.rectified() && !space.is_monotone();
}

// Returns [X 1], with each column multiplied by the scale of its parameter. This is the first
// layer's input when the parameters are divided by their scales.
Matrix with_ones(const Space& space, const Matrix& X) {
  Matrix U(X.rows(), X.cols() + 1);
  U << X, Vector::Ones(X.rows());
  return U * space.parameter_scales.head(U.cols()).asDiagonal();
}

// Returns a column of ones, multiplied by the scale of the output bias.
Matrix ones(const Space& space, Index rows) {
  return Matrix::Constant(rows, 1, space.parameter_scales[space.parameters() - 1]);
}

// Returns an upper bound on the Frobenius norm |C^T H| that allows for rounding. If signs[i] is not
// 0, the products of column i of H with the columns of C count only where they have this sign.
double pairing_bound(const Matrix& H, const Matrix& C, const std::vector<int>& signs = {}) {
  const Matrix magnitude = H.cwiseAbs().transpose().lazyProduct(C.cwiseAbs());
  Matrix products = H.transpose().lazyProduct(C);
  for (Index i = 0; i < std::ssize(signs); ++i) {
    if (signs[i] != 0) products.row(i) = (signs[i] * products.row(i)).cwiseMax(0);
  }
  return products.norm() + kEpsilon * (H.rows() + 100) * magnitude.norm();
}

// Returns the largest x for which `holds` is true, by bisection on a log scale. The predicate must
// change once, from true to false. The result is 0 if it is false already at 1 / kRange.
template <class Predicate>
double last_true(Predicate holds) {
  double low = 1 / kRange, high = kRange;
  if (!holds(low)) return 0;
  for (int i = 0; i < kBisections; ++i) {
    const double middle = std::sqrt(low) * std::sqrt(high);
    (holds(middle) ? low : high) = middle;
  }
  return low;
}

// The conversion between sup |g| and the ratio |F(u)| / |u| that Sphere bounds. For one hidden
// rectifier layer,
//
//   sup |g| = max over n >= 0 of  sqrt(n A^2 + B^2) * exp(Weight::log_profile(n)),
//
// where n is the squared norm of the hidden unit. A is the largest ratio times the scale of the
// output weight, and B is |C^T 1| times the scale of the output bias.
class Ray {
 public:
  Ray(const Space& space, const Matrix& C)
      : weight_(*space.weight),
        B_(pairing_bound(ones(space, C.rows()), C)),
        gain_(space.parameter_scales[space.layers.back().offset]) {}

  // Returns an upper bound on sup |g|, given the largest ratio.
  double peak(double ratio) const {
    const double A = gain_ * ratio;
    const double n = last_true([&](double at) {
      return 0.5 / (at + (B_ / A) * (B_ / A)) + weight_.log_slope(at + weight_.best_output(at)) > 0;
    });
    return std::hypot(std::sqrt(n) * A, B_) * std::exp(weight_.log_profile(n)) *
           (1 + kFormulaError);
  }

  // Returns the largest ratio for which `peak` is at most `level`.
  double ratio(double level) const {
    return last_true([&](double A) { return peak(A) <= level; });
  }

 private:
  const Weight& weight_;
  double B_, gain_;
};

// Returns a basis in which the rows of U have small entries, so that a box of a given volume meets
// few kinks. The method is coordinate descent on the 1-norm of the rows, weighted by |C|. Each step
// is a shear, which preserves volume: it subtracts a multiple of one column from another, and the
// best multiple is a weighted median. Rows of the identity are appended to U. They keep the basis
// well conditioned, and hold the basis at the end.
Matrix sparse_basis(const Matrix& U, const Matrix& C) {
  const Index d = U.cols();
  Matrix rows(U.rows() + d, d);
  const Vector sizes = C.rowwise().norm();
  const double weight =
      std::max(1 / kRange, kConditioning * sizes.dot(U.cwiseAbs().rowwise().mean()));
  rows << sizes.asDiagonal() * U / weight, Matrix::Identity(d, d);
  std::vector<std::pair<double, double>> ratios;
  for (Index step = 0; step < kSweeps * d * d; ++step) {
    const Index i = step / d % d, k = step % d;
    if (i == k) continue;
    ratios.clear();
    for (const auto row : rows.rowwise()) {
      if (row[k] != 0) ratios.emplace_back(row[i] / row[k], std::abs(row[k]));
    }
    std::ranges::sort(ratios);
    double remaining = rows.col(k).cwiseAbs().sum() / 2;
    const auto median =
        std::ranges::find_if(ratios, [&](auto ratio) { return (remaining -= ratio.second) <= 0; });
    rows.col(i) -= median->first * rows.col(k);
  }
  return rows.bottomRows(d);
}

template <class Use>
auto with_sphere(const Space& space, const Matrix& X, const Matrix& basis, const Matrix& C,
                 double level, double cutoff, Use use) {
  const Ray ray(space, C);
  const double leak = std::get<Rectifier>(space.activation).leak;
  level = ray.ratio(level), cutoff = ray.ratio(cutoff);
  return C.cols() == 1
             ? use(Sphere<1>(with_ones(space, X), basis, C, leak, level, cutoff))
             : use(Sphere<Eigen::Dynamic>(with_ones(space, X), basis, C, leak, level, cutoff));
}

}  // namespace

int proof_dimension(const Space& space) {
  return on_sphere(space) ? space.inputs() : space.layers.back().offset;
}

bool provable(const Space& space) {
  return space.layers.back().offset <= kBoxDimensions && space.weight->provable() &&
         !std::holds_alternative<Tabulated>(space.activation);
}

Verdict decide(const Space& space, const Matrix& X, const Matrix& C, double level, double cutoff,
               Index budget, Control& control) {
  require(provable(space), "this space is out of a proof's reach");
  space.check_inputs(X);
  require(C.rows() == X.rows() && C.cols() == space.outputs(),
          "C needs an entry for each row of X and output");
  const int hidden = space.layers.back().offset;
  if (!std::isfinite(level + C.squaredNorm() * (X.squaredNorm() + 1))) {
    return {false, Matrix(0, space.parameters()), 0};
  }
  // With no hidden layer, `origin` bounds sup |g|. With a rectifier, it bounds the peak of the
  // atoms that have only an output bias.
  const double origin = (hidden == 0 ? pairing_bound(with_ones(space, X), C, space.monotone)
                                     : pairing_bound(ones(space, X.rows()), C)) *
                        std::exp(space.weight->log_profile(0)) * (1 + 2 * kFormulaError);
  if (hidden == 0 || (on_sphere(space) && !(origin <= level))) {
    return {origin <= level, Matrix::Zero(origin > cutoff, space.parameters()), 1};
  }

  const Index shares = std::min(kMostShares, 8 << 2 * proof_dimension(space));
  const auto run = [&](const auto& geometry) { return explore(geometry, shares, budget, control); };
  const Exploration found =
      on_sphere(space)
          ? with_sphere(space, X, sparse_basis(with_ones(space, X), C), C, level, cutoff, run)
          : run(AffineBoxes(space, X, C, level, cutoff));
  Verdict verdict{found.complete, Matrix(found.above_cutoff.size(), space.parameters()),
                  found.cells};
  Vector theta = Vector::Zero(space.parameters());
  for (Index i = 0; i < verdict.peaks.rows(); ++i) {
    theta.head(hidden) = found.above_cutoff[i].head(hidden);
    if (on_sphere(space)) theta *= space.layer_radius() / theta.norm();
    theta.array() *= space.parameter_scales.array();
    space.to_outer(theta.data(), verdict.peaks.row(i).data());
  }
  return verdict;
}

double enclose(const Space& space, const Matrix& X, const Matrix& C, const Vector& centre,
               const Vector& radius, double level) {
  Box box;
  box.centre.head(centre.size()) = centre;
  box.radius.head(radius.size()) = radius;
  if (!on_sphere(space)) return AffineBoxes(space, X, C, level, level).bound(box);
  const auto bound = [&](const auto& sphere) { return sphere.bound(sphere.cell(box)); };
  const double ratio =
      with_sphere(space, X, Matrix::Identity(centre.size(), centre.size()), C, level, level, bound);
  return std::isinf(ratio) ? ratio : Ray(space, C).peak(ratio);
}

}  // namespace rkbs
