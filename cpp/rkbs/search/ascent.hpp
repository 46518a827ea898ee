// Quasi-Newton ascent of a pack of starts in lockstep, each lane with its own line search.
#pragma once

#include <limits>
#include <vector>

#include "rkbs/network/simd.hpp"

namespace rkbs {

// Maximises objective(x, gradient) from x, in place, for at most `evaluations` calls or until
// stop(). Returns the values reached. A lane rests once its steps gain less than `tolerance`, and
// no lane's result depends on another's.
//
// Steps meet the weak Wolfe conditions, found by bracketing, which also works across kinks. The
// first one has length `reach`.
template <template <class> class Curvature, class V, class Objective, class Stop>
V ascend(Objective objective, V* x, int size, int evaluations, double reach, double tolerance,
         Stop stop) {
  using Real = ScalarOf<V>;
  constexpr Real kArmijo = Real(1e-4), kWolfe = Real(0.9);
  const V unbounded = splat<V>(std::numeric_limits<Real>::infinity()), one = splat<V>(1);
  std::vector<V> gradient(size), direction(size), trial(size), trial_gradient(size);
  std::vector<V> s(size), y(size);

  V value = objective(x, gradient.data());
  V scale = dot(gradient.data(), gradient.data(), size);
  for (int lane = 0; lane < kLanes<Real>; ++lane) {
    scale[lane] = Real(reach / std::max<double>(std::sqrt(scale[lane]), 0.1 / reach));
  }
  Curvature<V> curvature(size, scale);
  curvature.apply(gradient.data(), direction.data());
  V slope = dot(gradient.data(), direction.data(), size);
  V step = one, low{}, high = unbounded, idle{};
  MaskOf<V> live = slope > 0;

  for (int n = 1; n < evaluations && any_lane(live) && !stop(); ++n) {
    for (int i = 0; i < size; ++i) trial[i] = live ? x[i] + step * direction[i] : x[i];
    const V reached = objective(trial.data(), trial_gradient.data());
    const V end_slope = dot(trial_gradient.data(), direction.data(), size);
    const auto rose = live & (reached >= value + kArmijo * step * slope);
    const auto flattened = end_slope <= kWolfe * slope;
    // A narrow bracket holds a kink or rounding noise: take what there is.
    const auto taken = rose & (flattened | (high - low < Real(0.2) * step) | (step > 1000));

    for (int i = 0; i < size; ++i) {
      s[i] = taken ? trial[i] - x[i] : V{};
      y[i] = taken ? gradient[i] - trial_gradient[i] : V{};
      x[i] = taken ? trial[i] : x[i];
      gradient[i] = taken ? trial_gradient[i] : gradient[i];
    }
    const V bend = dot(s.data(), y.data(), size);
    curvature.update(s.data(), y.data(), taken & flattened & (bend > Real(1e-30)) ? 1 / bend : V{});
    curvature.apply(gradient.data(), trial.data());
    for (int i = 0; i < size; ++i) direction[i] = taken ? trial[i] : direction[i];

    // After an overshoot, go to the top of the parabola through what is known.
    const V top = slope * step / (2 * (slope * step - (reached - value)));
    const V shorter = step * clamp_lanes(top, 0.1, 0.5);
    idle = taken & (reached - value > Real(tolerance)) ? V{} : idle + 1;
    value = taken ? reached : value;
    low = taken ? V{} : rose ? step : low;
    high = taken ? unbounded : rose ? high : step;
    step = taken ? one : high == unbounded ? 3 * step : low > 0 ? (low + high) / 2 : shorter;
    slope = dot(gradient.data(), direction.data(), size);
    live &= (slope > Real(0.01 * tolerance)) & (idle < 24);
  }
  return value;
}

}  // namespace rkbs
