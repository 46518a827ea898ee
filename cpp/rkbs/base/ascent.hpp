// Quasi-Newton maximisation with a line search. The peak search and the slide both use it.
#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "rkbs/base/curvature.hpp"

namespace rkbs {

struct AscentLimits {
  // The largest number of evaluations of the objective for one start.
  int evaluations;
  // The increase of the objective that counts as progress. A lane stops once its steps gain less.
  double tolerance;
  // The length of the first trial step.
  double first_step;
  // A floor on the gradient norm by which the first step is normalised. The step is
  // first_step * gradient / max(|gradient|, flattest), so a small gradient gives a shorter step.
  double flattest = 0.0;
};

// Maximises an objective by BFGS or L-BFGS, depending on `Curvature` (see curvature.hpp).
//
// The interface is reverse communication. While any lane is live, the caller evaluates the
// objective at trial(), writes its gradient to trial_gradient(), and passes its value to advance().
// With Coupling::kSeparate, each SIMD lane is an independent problem with its own line search, and
// a lane that has stopped can be given a new start.
//
// The line search brackets a step t along the direction d that meets the weak Wolfe conditions:
//
//   f(x + t d) >= f(x) + c1 t <grad f(x), d>     sufficient increase (Armijo)
//   <grad f(x + t d), d> <= c2 <grad f(x), d>    curvature
//
// Unlike the strong conditions, these can also be met across a kink. If the bracket becomes narrow
// or the step very long, the first condition alone suffices, and the Hessian is not updated.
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

  // Restarts a lane from the point that the caller writes to its lane of trial().
  void start(int lane) { fresh_[lane] = live_[lane] = -1; }

  // Accepts or rejects the trial point, where the objective is `reached`, and sets the next one.
  void advance(V reached) {
    const Mask armijo_met = live_ & ~fresh_ & (reached >= value_ + kWolfeC1 * step_ * slope_);
    const Mask curvature_met = product(trial_gradient_, direction_) <= kWolfeC2 * slope_;
    const Mask curvature_waived = (high_ - low_ < kNarrowBracket * step_) | (step_ > kLongestStep);
    const Mask accepted = fresh_ | (armijo_met & (curvature_met | curvature_waived));
    const Mask gained = fresh_ | (accepted & (reached - value_ > Real(limits_.tolerance)));
    bracket(reached, armijo_met, accepted);
    if (Curvature::kCoupling == Coupling::kSeparate || accepted[0])
      move(accepted, armijo_met & curvature_met);
    value_ = accepted ? reached : value_;
    idle_ = gained ? V{} : idle_ + 1;
    spent_ = (fresh_ ? V{} : spent_) + 1;
    live_ &= (slope_ > Real(kLeastRelativeSlope * limits_.tolerance)) & (idle_ < kPatience) &
             (spent_ < Real(limits_.evaluations));
    fresh_ = Mask{};
    for (int i = 0; i < size_; ++i) trial_[i] = live_ ? x_[i] + step_ * direction_[i] : x_[i];
  }

 private:
  // The constants c1 and c2 of the Wolfe conditions, at their usual quasi-Newton values.
  static constexpr Real kWolfeC1 = 1e-4, kWolfeC2 = 0.9;
  // The width of the bracket, relative to the step, below which the curvature condition is waived.
  // So narrow a bracket holds a kink or rounding noise.
  static constexpr Real kNarrowBracket = 0.2;
  // The factor by which the step grows until it is bracketed, and the step beyond which the
  // curvature condition is waived. A step of 1 is the full quasi-Newton step.
  static constexpr Real kExpansion = 3, kLongestStep = 1000;
  // Safeguards for backtracking: the interpolated step is between 0.1 and 0.5 of the rejected one.
  static constexpr Real kLeastShrink = 0.5, kMostShrink = 0.1;
  // A lane stops after this many consecutive evaluations without progress. Getting past a kink can
  // take that many.
  static constexpr Real kPatience = 24;
  // A lane stops once the directional derivative along its quasi-Newton step is below this fraction
  // of the tolerance. The fraction is small because the quadratic model underestimates the gain.
  static constexpr double kLeastRelativeSlope = 0.01;
  // The Hessian update is skipped unless <s, y> exceeds this, so that 1 / <s, y> fits in a float.
  static constexpr Real kLeastCurvature = 1e-30;

  V product(const std::vector<V>& a, const std::vector<V>& b) const {
    return inner<Curvature::kCoupling>(a.data(), b.data(), size_);
  }

  // Updates the bracket [low_, high_] and chooses the next step length: 1 after an accepted step,
  // and otherwise by expansion, bisection or backtracking.
  void bracket(V reached, Mask armijo_met, Mask accepted) {
    const V unbounded = splat<V>(std::numeric_limits<Real>::infinity());
    // Backtracking uses quadratic interpolation. `top` maximises the parabola that matches the
    // value and slope at the current point and the value at the trial point, as a fraction of the
    // step.
    const V top = slope_ * step_ / (2 * (slope_ * step_ - (reached - value_)));
    const V shorter = step_ * clamp_lanes(top, kMostShrink, kLeastShrink);
    low_ = accepted ? V{} : armijo_met ? step_ : low_;
    high_ = accepted ? unbounded : armijo_met ? high_ : step_;
    const V within = low_ > 0 ? (low_ + high_) / 2 : shorter;
    step_ = accepted ? splat<V>(1) : high_ == unbounded ? kExpansion * step_ : within;
  }

  // Moves the `accepted` lanes to their trial points and computes their next search directions.
  // Only the lanes in `wolfe_met` update their Hessian approximation.
  void move(Mask accepted, Mask wolfe_met) {
    for (int i = 0; i < size_; ++i) {
      s_[i] = wolfe_met ? trial_[i] - x_[i] : V{};
      y_[i] = wolfe_met ? gradient_[i] - trial_gradient_[i] : V{};
      x_[i] = accepted ? trial_[i] : x_[i];
      gradient_[i] = accepted ? trial_gradient_[i] : gradient_[i];
    }
    if (any_lane(fresh_)) curvature_.restart(fresh_, first_scale());
    const V s_dot_y = product(s_, y_);
    const V rho = s_dot_y > kLeastCurvature ? 1 / s_dot_y : V{};
    trial_ = direction_;  // A copy, since lanes still in a line search must keep their direction.
    curvature_.update(s_.data(), y_.data(), rho, gradient_.data(), trial_.data());
    for (int i = 0; i < size_; ++i) direction_[i] = accepted ? trial_[i] : direction_[i];
    slope_ = product(gradient_, direction_);
  }

  // The multiple of the identity with which each lane's inverse Hessian starts.
  V first_scale() const {
    V scale = product(gradient_, gradient_);
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      const double length = std::max<double>(std::sqrt(scale[lane]), limits_.flattest);
      scale[lane] = length > 0 ? Real(limits_.first_step / length) : 0;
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
