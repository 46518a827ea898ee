#include "rkbs/search/climb.hpp"

#include <array>
#include <utility>

#include "rkbs/base/ascent.hpp"
#include "rkbs/base/require.hpp"
#include "rkbs/network/preconditioner.hpp"
#include "rkbs/search/precision.hpp"

namespace rkbs {
namespace {

// The most parameters for which the climb uses full BFGS. Beyond this it uses L-BFGS, because the
// dense update would cost more than evaluating the network.
constexpr int kDenseParameters = 100;
// The rise of log g that the gradient must predict for a first step of full length. A start with a
// smaller predicted rise is near its peak, so its first step is shortened in proportion.
constexpr double kLeastFirstRise = 0.1;

// A SIMD pack of climbs that advance in lock step. Each lane works on one row of `thetas`, and
// takes the next free row when its climb stops. The objective is log g, in the coordinates of a
// Preconditioner.
template <class Curvature, class Real>
class ClimbingPack {
 public:
  using V = Pack<Real>;

  ClimbingPack(const Space& space, const Moments& moments, const AscentLimits& limits)
      : space_(space), ascent_(space.parameters(), limits), preconditioner_(space, moments) {
    rows_.fill(-1);
  }

  // Writes the results of the stopped lanes back to `thetas`, and gives these lanes new rows. If
  // the time has `expired`, it writes back every lane. Returns the networks to evaluate next, or
  // null if no lane has work.
  const V* prepare(Matrix& thetas, Tickets& tickets, bool expired) {
    const int size = space_.parameters();
    // This records whether the preconditioner has moved from the trial points to the best points.
    bool at_best = false;
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      if (ascent_.live(lane) && !expired) continue;
      Index& row = rows_[lane];
      if (row >= 0) {
        if (!std::exchange(at_best, true)) preconditioner_.move_to(ascent_.point());
        for (int p = 0; p < size; ++p) {
          thetas(row, p) = preconditioner_.theta()[space_.slots[p]][lane];
        }
      }
      row = expired || !tickets.left() ? -1 : tickets.take();
      if (row < 0) continue;
      preconditioner_.set_origin(lane, thetas.row(row).data());
      for (int p = 0; p < size; ++p) ascent_.trial()[p][lane] = 0;
      ascent_.start(lane);
    }
    if (std::ranges::max(rows_) < 0) return nullptr;
    preconditioner_.move_to(ascent_.trial());
    return preconditioner_.network();
  }

  // Advances each climb by one evaluation. `sums` is the gradient of <C, N> at the networks that
  // `prepare` returned. The objective counts as minus infinity where g is not positive, and
  // everywhere if the time has `expired`, since the evaluation may then be incomplete.
  void advance(const V* sums, bool expired) {
    // The largest value that is usable. It and its inverse are far enough from overflow to be
    // multiplied by a gradient.
    constexpr Real kRange = std::numeric_limits<Real>::max() / Real(1e8);
    const V paired = paired_value(space_, preconditioner_.network(), sums);
    const V square = preconditioner_.square();
    const auto usable = (paired > 1 / kRange) & (paired + square < kRange);
    V value = splat<V>(-std::numeric_limits<Real>::infinity()), weight_slope{};
    for (int lane = 0; lane < kLanes<Real> && !expired; ++lane) {
      if (!usable[lane]) continue;
      value[lane] = std::log(paired[lane]) + Real(space_.weight->log_value(square[lane]));
      weight_slope[lane] = Real(2 * space_.weight->log_slope(square[lane]));
    }
    V* gradient = ascent_.trial_gradient();
    std::copy_n(sums, space_.parameters(), gradient);
    preconditioner_.pull_back(gradient, 1 / paired, weight_slope);
    for (int p = 0; p < space_.parameters(); ++p) gradient[p] = usable ? gradient[p] : V{};
    ascent_.advance(value);
  }

 private:
  const Space& space_;
  Ascent<Curvature> ascent_;
  Preconditioner<Real> preconditioner_;
  std::array<Index, kLanes<Real>> rows_;
};

// Runs one thread's share of the climbs, in `group` packs that pass over the data together.
template <class Curvature, class Real>
void climb_packs(const Space& space, const Moments& moments, const AtomTiles<Real>& x,
                 const AtomTiles<Real>& c, const AscentLimits& limits, Index group, Matrix& thetas,
                 Tickets& tickets, Control& control) {
  const Index size = space.parameters();
  std::vector<ClimbingPack<Curvature, Real>> packs(group, {space, moments, limits});
  std::vector<ClimbingPack<Curvature, Real>*> busy;
  std::vector<Pack<Real>> networks(group * size), sums(networks.size());
  AtomPass<Real> pass(space, group);
  for (bool expired = control.expired();; busy.clear()) {
    for (auto& pack : packs) {
      if (const auto* network = pack.prepare(thetas, tickets, expired)) {
        std::copy_n(network, size, &networks[busy.size() * size]);
        busy.push_back(&pack);
      }
    }
    if (busy.empty()) return;
    pair_packs<Real>(pass, x, c, 0, x.count(), networks.data(), busy.size(), sums.data(), control);
    expired = control.expired();
    for (std::size_t n = 0; n < busy.size(); ++n) busy[n]->advance(&sums[n * size], expired);
  }
}

template <class Real>
void climb_all(const Observations& observations, const AtomTiles<Real>& x, const AtomTiles<Real>& c,
               const Climb& settings, Matrix& thetas, Control& control) {
  if (observations.space().depth() == 1 || control.expired()) return;
  const Space space = observations.space().smoothed(settings.smoothing);
  const double first_step = settings.first_step * space.layer_radius();
  const AscentLimits limits{settings.evaluations, settings.tolerance, first_step,
                            kLeastFirstRise / first_step};
  using V = Pack<Real>;
  const auto run = space.parameters() <= kDenseParameters
                       ? climb_packs<DenseCurvature<V>, Real>
                       : climb_packs<LimitedCurvature<V, Coupling::kSeparate>, Real>;
  // No climb's result depends on its group, so the groups can shrink until every thread has work.
  const Index packs = ceil_div(thetas.rows(), kLanes<Real>);
  const Index group =
      std::min(AtomPass<Real>::group_for(space), ceil_div(packs, control.threads()));
  control.share(thetas.rows(), packs, [&](Tickets& tickets) {
    if (control.expired()) return;
    run(space, observations.moments(), x, c, limits, group, thetas, tickets, control);
  });
}

}  // namespace

void climb(const Observations& observations, const SingleDual& g, const Climb& settings,
           Matrix& thetas, Control& control) {
  climb_all<float>(observations, g.x(), g.c(), settings, thetas, control);
}

void climb(const Observations& observations, const Matrix& C, const Climb& settings, Matrix& thetas,
           Control& control) {
  const AtomTiles<double> c(C, search::inverse_size(C));
  climb_all<double>(observations, observations.atom_tiles<double>(), c, settings, thetas, control);
}

}  // namespace rkbs
