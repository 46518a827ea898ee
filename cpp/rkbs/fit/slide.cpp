#include "rkbs/fit/slide.hpp"

#include "rkbs/base/ascent.hpp"
#include "rkbs/network/packs.hpp"
#include "rkbs/network/preconditioner.hpp"

namespace rkbs {
namespace {

// The length of the first step. It is short, because the curvature is not known yet.
constexpr double kFirstStep = 1e-3;
// The scale of the intercept's variables, relative to mass * theta_step(). It is about the size of
// an atom, which gives these variables about the same curvature as the atoms' variables.
constexpr double kInterceptStep = 0.2;
// The floor on r0 in an atom's step scale, before it is divided by the square root of the number of
// packs. Without a floor, an atom with a tiny coefficient would take huge steps.
constexpr double kLeastRoot = 1e-3;
// The largest prediction that is passed to the loss. Its square is still finite.
constexpr double kLargestValue = 1e150;
// The number of tasks that the gradient aims for, which is enough to balance the threads' loads.
constexpr Index kTasks = 24;
// The fewest tiles that a task aims for. This many repay the cost of adding up the task's gradient.
constexpr Index kLeastTiles = 16;

// The slide's objective, in variables that give all atoms a similar curvature.
//
// Atom i has the variables u and r. Its coefficient is mass * r^2, where mass is the sum of the
// coefficients at the start. Its coordinates in the Preconditioner are theta_step() * u / r0, where
// r0 is its r at the start. The curvature in these coordinates grows in proportion to the
// coefficient, so dividing by r0 equalises the curvature in u.
//
// A point holds (u, r) for each pack of atoms, and then the intercept. The value at a point is the
// gain, which is to be maximised: the relative decrease of the objective since the first
// evaluation.
template <class Real>
class SlideObjective {
 public:
  using V = Pack<Real>;

  SlideObjective(const Problem& problem, const Atoms& atoms, double smoothing, Control& control)
      : problem_(problem),
        space_(problem.observations.space().smoothed(smoothing)),
        moments_(problem.observations.moments()),
        start_(atoms),
        control_(control),
        size_(space_.parameters()),
        packs_(ceil_div(atoms.thetas.rows(), kLanes<Real>)),
        group_(AtomPass<Real>::group_for(space_)),
        groups_(ceil_div(packs_, group_)),
        mass_(atoms.coefficients.sum()),
        values_(Matrix::Zero(problem.observations.X().rows(), space_.outputs())),
        x_(problem.observations.atom_tiles<Real>()),
        c_(values_),
        chunk_(ceil_div(x_.count(),
                        std::min(ceil_div(x_.count(), kLeastTiles), ceil_div(kTasks, groups_)))),
        chunks_(ceil_div(x_.count(), chunk_)),
        preconditioners_(packs_, {space_, moments_}),
        coordinates_(size_),
        networks_(packs_ * size_),
        folded_(packs_ * size_),
        sums_(chunks_ * folded_.size()),
        step_scale_(packs_, splat<V>(1)),
        rho_(packs_),
        weight_slope_(packs_) {}

  int size() const { return static_cast<int>(packs_ * (size_ + 1) + start_.intercept.size()); }

  // Writes the starting point to `point`, which must hold zeros.
  void start(V* point) {
    for (Index i = 0; i < start_.coefficients.size(); ++i) {
      const Index pack = i / kLanes<Real>, lane = i % kLanes<Real>;
      const double r = std::sqrt(start_.coefficients[i] / mass_);
      point[pack * (size_ + 1) + size_][lane] = Real(r);
      step_scale_[pack][lane] = Real(theta_step() / std::max(r, kLeastRoot / std::sqrt(packs_)));
      preconditioners_[pack].set_origin(lane, start_.thetas.row(i).data());
    }
  }

  // Returns the gain at `point`, and writes its gradient. Returns minus infinity if the time ends
  // before the predictions are complete, or if they are too large.
  double operator()(const V* point, V* gradient) {
    double squares = 0;
    for (Index pack = 0; pack < packs_; ++pack) squares += place(pack, point);
    predict();
    if (control_.expired()) return -std::numeric_limits<double>::infinity();
    const Observations& observations = problem_.observations;
    Z_ = observations.observed(values_);
    observations.add_intercept(Z_, intercept(point));
    // A trial step may be far too long. Such a step is rejected here, without calling the loss.
    if (!(Z_.cwiseAbs().template maxCoeff<Eigen::PropagateNaN>() < kLargestValue)) {
      return -std::numeric_limits<double>::infinity();
    }
    const double value = problem_.loss.surrogate(Z_, C_) + problem_.lam * mass_ * squares;
    if (value_scale_ == 0) first_value_ = value, value_scale_ = value != 0 ? std::abs(value) : 1;

    c_.assign(observations.on_points(C_), mass_ / value_scale_);
    const Index grain = grain_for(2 * group_ * chunk_ * AtomPass<Real>::kTile * size_);
    control_.for_ranges(groups_ * chunks_, grain,
                        [&](Index begin, Index end) { pair(begin, end); });
    for (Index pack = 0; pack < packs_; ++pack) differentiate(pack, point, gradient);
    const RowVector intercept_slopes = observations.intercept_gradient(C_);
    for (Index k = 0; k < intercept_slopes.size(); ++k) {
      gradient[packs_ * (size_ + 1) + k][0] =
          Real(intercept_slopes[k] * intercept_step() / value_scale_);
    }
    return (first_value_ - value) / value_scale_;
  }

  Atoms atoms(const V* point) {
    Atoms result = start_;
    for (Index pack = 0; pack < packs_; ++pack) {
      place(pack, point);
      const Index first = pack * kLanes<Real>;
      const Index count = std::min<Index>(kLanes<Real>, result.thetas.rows() - first);
      unpack_atoms(space_, preconditioners_[pack].theta(), result.thetas.middleRows(first, count));
    }
    for (Index i = 0; i < result.coefficients.size(); ++i) {
      const double r = point[i / kLanes<Real> * (size_ + 1) + size_][i % kLanes<Real>];
      result.coefficients[i] = mass_ * r * r;
    }
    result.intercept = intercept(point);
    return result;
  }

 private:
  double theta_step() const { return std::numbers::sqrt2 * space_.layer_radius(); }
  double intercept_step() const {
    return problem_.intercept ? kInterceptStep * mass_ * theta_step() : 0;
  }

  RowVector intercept(const V* point) const {
    RowVector result = start_.intercept;
    for (Index k = 0; k < result.size(); ++k) {
      result[k] += intercept_step() * point[packs_ * (size_ + 1) + k][0];
    }
    return result;
  }

  // Sets one pack's networks from the variables, and returns the sum of its r^2.
  double place(Index pack, const V* variables) {
    const V *u = variables + pack * (size_ + 1), r = u[size_];
    for (int p = 0; p < size_; ++p) coordinates_[p] = step_scale_[pack] * u[p];
    preconditioners_[pack].move_to(coordinates_.data());
    const V *theta = preconditioners_[pack].network(), square = preconditioners_[pack].square();
    V* folded = &folded_[pack * size_];
    double squares = 0;
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      rho_[pack][lane] = Real(space_.weight->value(square[lane]));
      weight_slope_[pack][lane] = Real(2 * space_.weight->log_slope(square[lane]));
      squares += double(r[lane]) * r[lane];
    }
    const int hidden = space_.layers.back().offset;
    std::copy_n(theta, size_, &networks_[pack * size_]);
    std::copy_n(theta, hidden, folded);
    for (int p = hidden; p < size_; ++p) folded[p] = theta[p] * (r * r * rho_[pack]);
    return squares;
  }

  // Sets `values_` to the weighted sum of the atoms at the rows of X. The sum is left incomplete if
  // the time ends.
  void predict() {
    const Index grain = grain_for(kTileColumns * folded_.size());
    control_.for_ranges(x_.count(), grain, [&](Index begin, Index end) {
      if (control_.expired()) return;
      sum_packs<Real, kTileColumns>(space_, x_, begin, end, folded_, mass_, values_);
    });
  }

  // Runs the tasks from `begin` to `end`. Each computes the gradient of <C, N> for one group of
  // packs on one chunk of the rows, and writes it to `sums_`.
  void pair(Index begin, Index end) {
    AtomPass<Real> pass(space_, group_);
    for (Index task = begin; task < end; ++task) {
      const Index chunk = task % chunks_, tile = chunk * chunk_, pack = task / chunks_ * group_;
      pair_packs<Real>(pass, x_, c_, tile, std::min(tile + chunk_, x_.count()),
                       &networks_[pack * size_], std::min(group_, packs_ - pack),
                       &sums_[(chunk * packs_ + pack) * size_], control_);
    }
  }

  // Writes one pack's part of the gain's gradient. Up to a common factor, the gradient in theta is
  // r^2 times the gradient of g, and the derivative in r is 2 r (g - lam).
  void differentiate(Index pack, const V* variables, V* slopes) {
    const V *theta = preconditioners_[pack].network(), r = variables[pack * (size_ + 1) + size_];
    V *sum = &sums_[pack * size_], *slope = slopes + pack * (size_ + 1);
    for (Index chunk = 1; chunk < chunks_; ++chunk) {
      for (int p = 0; p < size_; ++p) sum[p] += sum[chunk * packs_ * size_ + p];
    }
    const V paired = paired_value(space_, theta, sum);
    const V factor = r * r * rho_[pack] * step_scale_[pack];
    std::copy_n(sum, size_, slope);
    preconditioners_[pack].pull_back(slope, factor, factor * paired * weight_slope_[pack]);
    slope[size_] = 2 * r * (rho_[pack] * paired - Real(problem_.lam * mass_ / value_scale_));
    if (!problem_.intercept) return;
    // The output biases get no gradient, because a free intercept has their effect without a
    // penalty.
    const Layer& last = space_.layers.back();
    for (int k = 0; k < last.out; ++k) slope[last.row(k) + last.in] = V{};
  }

  const Problem& problem_;
  const Space space_;
  const Moments& moments_;
  const Atoms& start_;
  Control& control_;
  int size_;
  Index packs_, group_, groups_;  // A group of packs passes over the data together.
  double mass_, first_value_ = 0, value_scale_ = 0;
  Matrix values_, Z_, C_;
  const AtomTiles<Real>& x_;
  AtomTiles<Real> c_;
  // The tiles in a chunk, and the number of chunks. If the packs are too few to make enough tasks,
  // the rows are divided too. The chunks do not depend on the number of threads.
  Index chunk_, chunks_;
  std::vector<Preconditioner<Real>> preconditioners_;
  // `folded_` is `networks_` with r^2 * rho multiplied into each output layer. `step_scale_`
  // converts u to the Preconditioner's coordinates. `weight_slope_` is twice Weight::log_slope.
  std::vector<V> coordinates_, networks_, folded_, sums_, step_scale_, rho_, weight_slope_;
};

template <class Real>
Atoms slide_in(const Problem& problem, const Atoms& atoms, const Slide& settings,
               Control& control) {
  SlideObjective<Real> objective(problem, atoms, settings.smoothing, control);
  Ascent<LimitedCurvature<Pack<Real>, Coupling::kJoint>> ascent(
      objective.size(), {settings.evaluations, settings.tolerance, kFirstStep});
  objective.start(ascent.trial());
  for (int lane = 0; lane < kLanes<Real>; ++lane) ascent.start(lane);
  for (bool first = true; ascent.live(0); first = false) {
    const double gain = objective(ascent.trial(), ascent.trial_gradient());
    if (control.expired() && first) return atoms;
    if (control.expired()) break;  // The deadline interrupted this evaluation, so it is discarded.
    ascent.advance(splat<Pack<Real>>(gain));
  }
  return objective.atoms(ascent.point());
}

}  // namespace

void slide(const Problem& problem, Atoms& atoms, const Slide& settings, Control& control) {
  check(problem, atoms);
  if (atoms.coefficients.size() == 0 || control.expired()) return;
  atoms = (settings.single ? slide_in<float> : slide_in<double>)(problem, atoms, settings, control);
}

std::pair<double, Vector> slide_gain(const Problem& problem, const Atoms& atoms, double smoothing,
                                     const Vector& move, Control& control) {
  SlideObjective<double> objective(problem, atoms, smoothing, control);
  std::vector<Pack<double>> point(objective.size()), gradient(point);
  const auto flat = [](auto& packs) {
    return Vector::Map(reinterpret_cast<double*>(packs.data()), packs.size() * kLanes<double>);
  };
  objective.start(point.data());
  objective(point.data(), gradient.data());
  flat(point).head(move.size()) += move;
  const double gain = objective(point.data(), gradient.data());
  return {gain, flat(gradient)};
}

}  // namespace rkbs
