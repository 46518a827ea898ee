#include "rkbs/fit/slide.hpp"

#include "rkbs/fit/lbfgs.hpp"
#include "rkbs/network/packs.hpp"

namespace rkbs {
namespace {

// The objective in variables that weigh all atoms alike. Atom i has the coefficient mass * r^2 and
// the parameters u / r0, where r0 is its r at the start: its curvature in theta grows with its
// coefficient, and so is the same in u for all. A point holds (u, r) for each pack of atoms, then
// the intercept. Values are relative to the first one.
template <class Real>
class Landscape {
 public:
  using V = Pack<Real>;
  using Point = Eigen::VectorX<Real>;

  Landscape(const Problem& problem, const Space& space, const Atoms& atoms, Control& control)
      : problem_(problem),
        space_(space),
        start_(atoms),
        control_(control),
        size_(space.parameters()),
        packs_(ceil_div(atoms.thetas.rows(), kLanes<Real>)),
        mass_(atoms.coefficients.sum()),
        Z_(Matrix::Zero(problem.X.rows(), space.outputs())),
        x_(problem.X),
        c_(Z_),
        chunk_(ceil_div(x_.count(), std::min(ceil_div(x_.count(), 16), ceil_div(24, packs_)))),
        chunks_(ceil_div(x_.count(), chunk_)),
        thetas_(pack_atoms<Real>(space, atoms.thetas)),
        folded_(thetas_.size()),
        sums_(chunks_ * thetas_.size()),
        stride_(packs_, splat<V>(1)),
        rho_(packs_),
        pull_(packs_) {}

  Point start() {
    Point point = Point::Zero(packs_ * (size_ + 1) * kLanes<Real> + space_.outputs());
    V* variables = reinterpret_cast<V*>(point.data());
    for (Index i = 0; i < start_.coefficients.size(); ++i) {
      const Index pack = i / kLanes<Real>, lane = i % kLanes<Real>;
      const double r = std::sqrt(start_.coefficients[i] / mass_);
      variables[pack * (size_ + 1) + size_][lane] = Real(r);
      stride_[pack][lane] = Real(layer_norm() / std::max(r, 1e-3 / std::sqrt(packs_)));
    }
    origin_ = thetas_;
    return point;
  }

  double operator()(const Point& point, Point& gradient) {
    const V* variables = reinterpret_cast<const V*>(point.data());
    double squares = 0;
    for (Index pack = 0; pack < packs_; ++pack) squares += place(pack, variables);
    sum_packs<Real, AtomPass<Real>::kTile>(space_, x_, folded_, mass_, Z_, control_);
    Z_.rowwise() += intercept(point);
    // A trial step may be absurdly long. The loss need not hear of it.
    if (!(Z_.cwiseAbs().template maxCoeff<Eigen::PropagateNaN>() < 1e150)) return kInfinity;
    const double value = problem_.loss.surrogate(Z_, C_) + problem_.lam * mass_ * squares;
    if (unit_ == 0) unit_ = value != 0 ? std::abs(value) : 1;

    c_.assign(C_, mass_ / unit_);
    control_.for_ranges(packs_ * chunks_, grain_for(chunk_ * 16 * size_, 1 << 14),
                        [&](Index begin, Index end) { pair(begin, end); });
    V* slopes = reinterpret_cast<V*>(gradient.data());
    for (Index pack = 0; pack < packs_; ++pack) differentiate(pack, variables, slopes);
    gradient.tail(Z_.cols()) =
        (C_.colwise().sum() * (-intercept_step() / unit_)).transpose().template cast<Real>();
    return value / unit_;
  }

  Atoms atoms(const Point& point) {
    const V* variables = reinterpret_cast<const V*>(point.data());
    Atoms result = start_;
    for (Index pack = 0; pack < packs_; ++pack) place(pack, variables);
    unpack_atoms(space_, thetas_.data(), result.thetas);
    for (Index i = 0; i < result.coefficients.size(); ++i) {
      const double r = variables[i / kLanes<Real> * (size_ + 1) + size_][i % kLanes<Real>];
      result.coefficients[i] = mass_ * r * r;
    }
    result.intercept = intercept(point);
    return result;
  }

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  double layer_norm() const { return std::sqrt(2 * space_.weight->best_output(0)); }
  double intercept_step() const { return problem_.intercept ? 0.2 * mass_ * layer_norm() : 0; }

  RowVector intercept(const Point& point) const {
    return start_.intercept +
           intercept_step() * point.tail(Z_.cols()).transpose().template cast<double>();
  }

  // Sets one pack's networks from the variables, and returns the sum of its r^2.
  double place(Index pack, const V* variables) {
    const V *u = variables + pack * (size_ + 1), r = u[size_];
    V *theta = &thetas_[pack * size_], *folded = &folded_[pack * size_];
    for (int p = 0; p < size_; ++p) theta[p] = origin_[pack * size_ + p] + stride_[pack] * u[p];
    const V square = dot(theta, theta, size_);
    double squares = 0;
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      rho_[pack][lane] = Real(space_.weight->value(square[lane]));
      pull_[pack][lane] = Real(2 * space_.weight->log_slope(square[lane]));
      squares += double(r[lane]) * r[lane];
    }
    const int hidden = space_.layers.back().offset;
    std::copy_n(theta, hidden, folded);
    for (int p = hidden; p < size_; ++p) folded[p] = theta[p] * (r * r * rho_[pack]);
    return squares;
  }

  void pair(Index begin, Index end) {
    AtomPass<Real> pass(space_);
    for (Index task = begin; task < end; ++task) {
      const Index first = task % chunks_ * chunk_;
      pair_pack<Real>(space_, pass, x_, c_, first, std::min(first + chunk_, x_.count()),
                      &thetas_[task / chunks_ * size_], &sums_[task * size_], control_);
    }
  }

  // The slope in theta is -r^2 times that of g, and the slope in r is 2 r (lam - g).
  void differentiate(Index pack, const V* variables, V* slopes) {
    const V *theta = &thetas_[pack * size_], r = variables[pack * (size_ + 1) + size_];
    V *sum = &sums_[pack * chunks_ * size_], *slope = slopes + pack * (size_ + 1);
    for (Index chunk = 1; chunk < chunks_; ++chunk) {
      for (int p = 0; p < size_; ++p) sum[p] += sum[chunk * size_ + p];
    }
    const V paired = paired_value(space_, theta, sum);
    const V factor = -r * r * rho_[pack] * stride_[pack];
    for (int p = 0; p < size_; ++p) slope[p] = factor * (sum[p] + paired * pull_[pack] * theta[p]);
    slope[size_] = 2 * r * (Real(problem_.lam * mass_ / unit_) - rho_[pack] * paired);
    if (!problem_.intercept) return;
    const Layer& last = space_.layers.back();  // the intercept does a bias's work for nothing
    for (int k = 0; k < last.out; ++k) slope[last.row(k) + last.in] = V{};
  }

  const Problem& problem_;
  const Space& space_;
  const Atoms& start_;
  Control& control_;
  int size_;
  Index packs_;
  double mass_, unit_ = 0;
  Matrix Z_, C_;
  AtomTiles<Real> x_, c_;
  Index chunk_, chunks_;  // few packs share out their rows too, in fixed chunks of tiles
  std::vector<V> thetas_, origin_, folded_, sums_, stride_, rho_, pull_;
};

template <class Real>
Atoms slide_in(const Problem& problem, const Atoms& atoms, const Slide& settings,
               Control& control) {
  const Space space = problem.space.rounded(settings.rounding);
  Landscape<Real> landscape(problem, space, atoms, control);
  auto point = landscape.start();
  Lbfgs<Real>(point.size())
      .minimise(landscape, point, settings.evaluations, 1e-3, settings.tolerance, control);
  return landscape.atoms(point);
}

}  // namespace

void slide(const Problem& problem, Atoms& atoms, const Slide& settings, Control& control) {
  if (atoms.coefficients.size() == 0) return;
  atoms = (settings.single ? slide_in<float> : slide_in<double>)(problem, atoms, settings, control);
}

}  // namespace rkbs
