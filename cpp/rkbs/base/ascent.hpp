// Quasi-Newton ascent, for the climb and the slide alike.
#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "rkbs/base/curvature.hpp"

namespace rkbs {

struct AscentLimits {
  int evaluations;        // the most for one start
  double tolerance;       // a lane rests once its steps gain less than this
  double reach;           // the length of the first step,
  double flattest = 0.0;  // or less in proportion, if the gradient is shorter than this
};

// The caller evaluates the objective at trial(), writes its gradient to trial_gradient(), and
// passes its value to advance(), for as long as a lane is live. With separate lanes each has its
// own line search, a resting one can be given a new start, and none depends on another.
//
// Steps meet the weak Wolfe conditions, found by bracketing, which also works across kinks.
template <class Curvature>
class Ascent {
 public:
  using V = typename Curvature::Value;
  using Real = ScalarOf<V>;
  using Mask = MaskOf<V>;

  Ascent(int size, const AscentLimits& limits) : size_(size), limits_(limits), curvature_(size) {
    for (auto* vector : {&x_, &gradient_, &direction_, &trial_, &trial_gradient_, &s_, &y_}) {
      vector->resize(size);
    }
  }

  const V* point() const { return x_.data(); }
  V* trial() { return trial_.data(); }
  V* trial_gradient() { return trial_gradient_.data(); }
  bool live(int lane) const { return live_[lane]; }

  // The lane begins anew, from what the caller writes to it in trial().
  void start(int lane) { fresh_[lane] = live_[lane] = -1; }

  void advance(V reached) {
    const Mask rose = live_ & ~fresh_ & (reached >= value_ + kSufficientRise * step_ * slope_);
    const Mask flattened = product(trial_gradient_, direction_) <= kFlatEnough * slope_;
    const Mask cornered = (high_ - low_ < kNarrowBracket * step_) | (step_ > kLongestStep);
    const Mask taken = fresh_ | (rose & (flattened | cornered));
    const Mask gained = fresh_ | (taken & (reached - value_ > Real(limits_.tolerance)));
    bracket(reached, rose, taken);
    if (Curvature::kCoupling == Coupling::kSeparate || taken[0]) move(taken, rose & flattened);
    value_ = taken ? reached : value_;
    idle_ = gained ? V{} : idle_ + 1;
    spent_ = (fresh_ ? V{} : spent_) + 1;
    live_ &= (slope_ > Real(kLeastPromise * limits_.tolerance)) & (idle_ < kPatience) &
             (spent_ < Real(limits_.evaluations));
    fresh_ = Mask{};
    for (int i = 0; i < size_; ++i) trial_[i] = live_ ? x_[i] + step_ * direction_[i] : x_[i];
  }

 private:
  static constexpr Real kSufficientRise = 1e-4, kFlatEnough = 0.9;  // Wolfe's usual constants
  static constexpr Real kNarrowBracket = 0.2;  // of the step: it holds a kink or rounding noise
  static constexpr Real kExpansion = 3, kLongestStep = 1000;    // in units of the model's step
  static constexpr Real kLeastShrink = 0.5, kMostShrink = 0.1;  // safeguards of an interpolation
  static constexpr Real kPatience = 24;  // evaluations without gain: a kink can take that many
  static constexpr double kLeastPromise = 0.01;  // of the tolerance: models underrate their gain
  static constexpr Real kLeastBend = 1e-30;      // whose inverse still fits in single precision

  V product(const std::vector<V>& a, const std::vector<V>& b) const {
    return inner<Curvature::kCoupling>(a.data(), b.data(), size_);
  }

  // Chooses the next step along the direction.
  void bracket(V reached, Mask rose, Mask taken) {
    const V unbounded = splat<V>(std::numeric_limits<Real>::infinity());
    // After an overshoot, go to the top of the parabola through what is known.
    const V top = slope_ * step_ / (2 * (slope_ * step_ - (reached - value_)));
    const V shorter = step_ * clamp_lanes(top, kMostShrink, kLeastShrink);
    low_ = taken ? V{} : rose ? step_ : low_;
    high_ = taken ? unbounded : rose ? high_ : step_;
    const V within = low_ > 0 ? (low_ + high_) / 2 : shorter;
    step_ = taken ? splat<V>(1) : high_ == unbounded ? kExpansion * step_ : within;
  }

  // Goes to the trial point, and finds the direction from there.
  void move(Mask taken, Mask instructive) {
    for (int i = 0; i < size_; ++i) {
      s_[i] = instructive ? trial_[i] - x_[i] : V{};
      y_[i] = instructive ? gradient_[i] - trial_gradient_[i] : V{};
      x_[i] = taken ? trial_[i] : x_[i];
      gradient_[i] = taken ? trial_gradient_[i] : gradient_[i];
    }
    if (any_lane(fresh_)) curvature_.restart(fresh_, first_scale());
    const V bend = product(s_, y_);
    const V rho = bend > kLeastBend ? 1 / bend : V{};
    trial_ = direction_;  // a lane in the middle of a line search keeps its own
    curvature_.update(s_.data(), y_.data(), rho, gradient_.data(), trial_.data());
    for (int i = 0; i < size_; ++i) direction_[i] = taken ? trial_[i] : direction_[i];
    slope_ = product(gradient_, direction_);
  }

  V first_scale() const {
    V scale = product(gradient_, gradient_);
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      const double length = std::max<double>(std::sqrt(scale[lane]), limits_.flattest);
      scale[lane] = length > 0 ? Real(limits_.reach / length) : 0;
    }
    return scale;
  }

  int size_;
  AscentLimits limits_;
  Curvature curvature_;
  std::vector<V> x_, gradient_, direction_, trial_, trial_gradient_, s_, y_;
  V value_{}, slope_{}, step_{}, low_{}, high_{}, idle_{}, spent_{};
  Mask live_{}, fresh_{};
};

}  // namespace rkbs
