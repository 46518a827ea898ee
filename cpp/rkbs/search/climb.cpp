#include "rkbs/search/climb.hpp"

#include <array>

#include "rkbs/base/ascent.hpp"
#include "rkbs/base/require.hpp"

namespace rkbs {
namespace {

constexpr int kDenseParameters = 100;  // beyond this, full BFGS costs more than the network
// A start whose log g rises by less than this over a first step is near the top: it steps less far.
constexpr double kLeastFirstRise = 0.1;

// log g and its gradient for a pack of atoms: minus infinity where g is not positive. Its variables
// are the parameters over their stretch, in which the weight is radial.
template <class Real>
class LogDual {
 public:
  using V = Pack<Real>;

  LogDual(const Space& space, const AtomTiles<Real>& x, const AtomTiles<Real>& c, Control& control)
      : space_(space),
        x_(x),
        c_(c),
        control_(control),
        pass_(space),
        stretched_(space.stretched ? space.parameters() : 0) {}

  V operator()(const V* theta, V* gradient) {
    constexpr Real kRange = 1e30;  // numbers within it, and their inverses, fit single precision
    const int size = space_.parameters();
    const int count = static_cast<int>(stretched_.size());
    for (int p = 0; p < count; ++p) stretched_[p] = theta[p] * Real(space_.stretch[p]);
    pair_pack<Real>(pass_, x_, c_, 0, x_.count(), count ? stretched_.data() : theta, gradient,
                    control_);
    for (int p = 0; p < count; ++p) gradient[p] *= Real(space_.stretch[p]);
    const V paired = paired_value(space_, theta, gradient), square = dot(theta, theta, size);
    const auto usable = (paired > 1 / kRange) & (paired + square < kRange);
    V value = splat<V>(-std::numeric_limits<Real>::infinity()), pull{};
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      if (!usable[lane]) continue;
      value[lane] = std::log(paired[lane]) + Real(space_.weight->log_value(square[lane]));
      pull[lane] = Real(2 * space_.weight->log_slope(square[lane]));
    }
    const V inverse = 1 / paired;
    for (int p = 0; p < size; ++p) {
      gradient[p] = usable ? inverse * gradient[p] + pull * theta[p] : V{};
    }
    return value;
  }

 private:
  const Space& space_;
  const AtomTiles<Real>&x_, &c_;
  Control& control_;
  AtomPass<Real> pass_;
  std::vector<V> stretched_;
};

// One thread's share. Each lane carries a row of thetas, and takes the next when that one rests.
template <class Curvature, class Real>
void climb_lanes(const Space& space, LogDual<Real> objective, const AscentLimits& limits,
                 Matrix& thetas, Tickets& tickets, Control& control) {
  const int size = space.parameters();
  Ascent<Curvature> ascent(size, limits);
  std::array<Index, kLanes<Real>> rows;
  rows.fill(-1);
  for (;;) {
    const bool expired = control.expired();
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      if (ascent.live(lane) && !expired) continue;
      Index& row = rows[lane];
      for (int p = 0; p < size && row >= 0; ++p) {
        thetas(row, p) = ascent.point()[space.slots[p]][lane] * space.stretch[space.slots[p]];
      }
      row = expired || !tickets.left() ? -1 : tickets.take();
      if (row < 0) continue;
      for (int p = 0; p < size; ++p) {
        ascent.trial()[space.slots[p]][lane] = Real(thetas(row, p) / space.stretch[space.slots[p]]);
      }
      ascent.start(lane);
    }
    if (std::ranges::max(rows) < 0) return;
    ascent.advance(objective(ascent.trial(), ascent.trial_gradient()));
  }
}

template <class Real>
void climb_all(const Space& space, const AtomTiles<Real>& x, const AtomTiles<Real>& c,
               const AscentLimits& limits, Matrix& thetas, Control& control) {
  using V = Pack<Real>;
  const auto run = space.parameters() <= kDenseParameters
                       ? climb_lanes<DenseCurvature<V>, Real>
                       : climb_lanes<LimitedCurvature<V, Coupling::kSeparate>, Real>;
  control.share(thetas.rows(), ceil_div(thetas.rows(), kLanes<Real>), [&](Tickets& tickets) {
    run(space, {space, x, c, control}, limits, thetas, tickets, control);
  });
}

Matrix checked(const Space& space, Matrix X) {
  space.check_inputs(X);
  require(X.allFinite(), "X must be finite");
  return X;
}

double inverse_size(const Matrix& C) {
  const double largest = C.cwiseAbs().maxCoeff();
  return largest > 0 ? 1 / largest : 0;
}

double typical_atom_size(const Space& space, const Matrix& X) {
  const double layer = space.layer_norm(), input = std::sqrt(X.squaredNorm() / X.size());
  return layer * std::pow(std::max(1.0, layer), space.hidden_growth()) * std::max(1.0, input);
}

}  // namespace

Terrain::Terrain(Space shape, Matrix data)
    : space(std::move(shape)),
      X(checked(space, std::move(data))),
      rows(X),
      in_single(X),
      in_double(X),
      kink_scale(space.kink_scale(X)),
      atom_size(typical_atom_size(space, X)) {}

Climber::Climber(const Terrain& terrain, const Matrix& C)
    : terrain_(terrain),
      g_(terrain.space, terrain.rows, C),
      in_single_(C, inverse_size(C)),
      in_double_(C, inverse_size(C)) {}

Points Climber::aligned(Points points, Control& control) const {
  points.values = g_.align(points.thetas, control, true);
  return points;
}

Vector Climber::steepness(const Matrix& thetas, Control& control) const {
  const Space& space = terrain_.space;
  const int size = space.parameters(), lanes = kLanes<float>;
  const auto packs = pack_atoms<float>(space, thetas);
  std::vector<Pack<float>> gradient(size);
  AtomPass<float> pass(space);
  Vector result(thetas.rows());
  for (Index first = 0; first < thetas.rows(); first += lanes) {
    pair_pack<float>(pass, terrain_.in_single, in_single_, 0, in_single_.count(),
                     &packs[first / lanes * size], gradient.data(), control);
    const auto square = dot(gradient.data(), gradient.data(), space.layers[0].size());
    for (Index i = first; i < std::min(first + lanes, thetas.rows()); ++i) {
      result[i] = std::sqrt(square[i - first]);
    }
  }
  return result;
}

Points Climber::operator()(Points points, const Climb& climb, Control& control) const {
  if (terrain_.space.depth() == 1 || control.expired()) return points;
  const Space space = terrain_.space.rounded(climb.rounding * terrain_.kink_scale);
  const double reach = climb.reach * space.layer_norm();
  const AscentLimits limits{climb.evaluations, climb.tolerance, reach, kLeastFirstRise / reach};
  if (climb.single) {
    climb_all<float>(space, terrain_.in_single, in_single_, limits, points.thetas, control);
  } else {
    climb_all<double>(space, terrain_.in_double, in_double_, limits, points.thetas, control);
  }
  return aligned(std::move(points), control);
}

}  // namespace rkbs
