// Activations. Each maps a pack to its values and slopes, and states the bounds that a proof
// needs. All satisfy |sigma(z)| <= 1 + |z|, and the bounded ones |sigma(z)| <= 1.
#pragma once

#include <string>
#include <variant>

#include "rkbs/network/elementary.hpp"

namespace rkbs {

template <class V>
struct Activated {
  V value, slope;
};

// max(z, 0) + leak * min(z, 0). A positive `rounding` replaces the kink by a parabola on
// |z| < rounding, which local methods use to get past kinks.
struct Rectifier {
  static constexpr bool kBounded = false;
  double leak = 0, rounding = 0;

  template <class V>
  Activated<V> operator()(V z) const {
    using Real = ScalarOf<V>;
    const auto [value, slope] = rounding > 0
                                    ? rounded(z, rounding)
                                    : Activated<V>{positive_part(z), z > 0 ? splat<V>(1) : V{}};
    if (leak == 0) return {value, slope};
    const Real low = Real(leak);
    return {low * z + (1 - low) * value, low + (1 - low) * slope};
  }

  template <class V>
  static Activated<V> rounded(V z, double rounding) {
    using Real = ScalarOf<V>;
    const V step = clamp_lanes(z * Real(0.5 / rounding) + Real(0.5), 0, 1);
    return {step * (z + Real(rounding) - Real(rounding) * step), step};
  }
};

// For the smooth ones, kCurvature bounds |sigma''|, and kDip how far sigma can lie below its
// value at a point to the left.
struct Sigmoid {
  static constexpr bool kBounded = true;
  static constexpr double kCurvature = 0.0963, kDip = 0;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto e = exponential<1>(z);
    const V value = e.numerator() / (e.numerator() + e.denominator());
    return {value, value - value * value};
  }
};

struct Tanh {
  static constexpr bool kBounded = true;
  static constexpr double kCurvature = 0.7699, kDip = 0;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto [power, even, odd] = exponential<2>(z);
    const V below = power - 1, above = power + 1;  // below is 0 near z = 0: nothing cancels
    const V value = (below * even + above * odd) / (above * even + below * odd);
    return {value, 1 - value * value};
  }
};

struct Silu {
  static constexpr bool kBounded = false;
  static constexpr double kCurvature = 0.5, kDip = 0.2785;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto gate = Sigmoid{}(z);
    return {z * gate.value, gate.value + z * gate.slope};
  }
};

struct Softplus {
  static constexpr bool kBounded = false;
  static constexpr double kCurvature = 0.25, kDip = 0;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto e = exponential<1>(z > 0 ? -z : z);
    const V top = e.numerator(), bottom = e.denominator();
    return {positive_part(z) + twice_atanh(top / (top + 2 * bottom)),
            (z > 0 ? bottom : top) / (top + bottom)};
  }
};

using Activation = std::variant<Rectifier, Sigmoid, Tanh, Silu, Softplus>;

// Throws std::invalid_argument, with the known names, for any other name.
Activation activation_named(const std::string& name, double leak);

// std::visit, with the commonest rectifiers' numbers known when `use` is compiled.
template <class Use>
void visit_specialised(Use use, const Activation& activation) {
  const auto* rectifier = std::get_if<Rectifier>(&activation);
  if (!rectifier || rectifier->leak != 0) return std::visit(use, activation);
  const double rounding = rectifier->rounding;
  if (rounding == 0) return use([](auto z) { return Rectifier{}(z); });
  use([rounding](auto z) { return Rectifier::rounded(z, rounding); });
}

inline Activated<double> activate(const Activation& activation, double z) {
  using V = PackOf<double, 16>::type;
  const auto result = std::visit([z](auto sigma) { return sigma(splat<V>(z)); }, activation);
  return {result.value[0], result.slope[0]};
}

inline bool is_bounded(const Activation& activation) {
  return std::visit([](auto sigma) { return sigma.kBounded; }, activation);
}

}  // namespace rkbs
