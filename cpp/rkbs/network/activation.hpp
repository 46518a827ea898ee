// Activation functions sigma. Each maps a pack of pre-activations to their values and derivatives,
// and states the bounds that a proof needs.
//
// `growth` is the degree of polynomial growth. A built-in activation has |sigma(z)| <= 1 if its
// growth is 0, and |sigma(z)| <= 1 + |z|^growth otherwise.
//
// Every built-in activation but Rectifier has two more bounds. kCurvature bounds |sigma''|. kDip
// bounds how far sigma is from increasing: sigma(a) - sigma(b) <= kDip whenever a < b.
#pragma once

#include <memory>
#include <string>
#include <variant>

#include "rkbs/network/elementary.hpp"
#include "rkbs/network/spline.hpp"

namespace rkbs {

template <class V>
struct Activated {
  V value, slope;
};

// ReLU or leaky ReLU: max(z, 0) + leak * min(z, 0). A positive `smoothing` applies Huber smoothing:
// on |z| < smoothing, max(z, 0) is replaced by the parabola (z + smoothing)^2 / (4 smoothing).
// Local optimisers use the smoothed form to get past kinks.
struct Rectifier {
  static constexpr double growth = 1;
  double leak = 0, smoothing = 0;

  template <class V>
  Activated<V> operator()(V z) const {
    using Real = ScalarOf<V>;
    const auto [value, slope] = smoothing > 0
                                    ? smoothed(z, smoothing)
                                    : Activated<V>{positive_part(z), z > 0 ? splat<V>(1) : V{}};
    if (leak == 0) return {value, slope};
    const Real low = Real(leak);
    return {low * z + (1 - low) * value, low + (1 - low) * slope};
  }

  template <class V>
  static Activated<V> smoothed(V z, double smoothing) {
    using Real = ScalarOf<V>;
    const V step = clamp_lanes(z * Real(0.5 / smoothing) + Real(0.5), 0, 1);
    return {step * (z + Real(smoothing) - Real(smoothing) * step), step};
  }
};

struct Sigmoid {
  static constexpr double growth = 0;
  static constexpr double kCurvature = 0.0963, kDip = 0;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto e = exponential<1>(z);
    const V value = e.numerator() / (e.numerator() + e.denominator());
    return {value, value - value * value};
  }
};

struct Tanh {
  static constexpr double growth = 0;
  static constexpr double kCurvature = 0.7699, kDip = 0;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto [power, even, odd] = exponential<2>(z);
    // tanh(z) = (exp(2 z) - 1) / (exp(2 z) + 1). Near z = 0, `power` is exactly 1 and `below` is
    // exactly 0, so the numerator suffers no cancellation.
    const V below = power - 1, above = power + 1;
    const V value = (below * even + above * odd) / (above * even + below * odd);
    return {value, 1 - value * value};
  }
};

struct Silu {
  static constexpr double growth = 1;
  static constexpr double kCurvature = 0.5, kDip = 0.2785;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto gate = Sigmoid{}(z);
    return {z * gate.value, gate.value + z * gate.slope};
  }
};

struct Softplus {
  static constexpr double growth = 1;
  static constexpr double kCurvature = 0.25, kDip = 0;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto e = exponential<1>(z > 0 ? -z : z);
    const V top = e.numerator(), bottom = e.denominator();
    return {positive_part(z) + twice_atanh(top / (top + 2 * bottom)),
            (z > 0 ? bottom : top) / (top + bottom)};
  }
};

// GELU: z * Phi(z), where Phi is the standard normal distribution function.
struct Gelu {
  static constexpr double growth = 1;
  static constexpr double kCurvature = 0.7979, kDip = 0.17;

  template <class V>
  Activated<V> operator()(V z) const {
    using Real = ScalarOf<V>;
    // |z| is clamped to this cutoff, beyond which the normal tail is below the rounding error.
    constexpr double kTailCutoff = sizeof(Real) == 8 ? 12 : 8;
    constexpr double kDensity = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    const V size = smaller(z > 0 ? z : -z, splat<V>(kTailCutoff)), t = (4 - size) / (4 + size);
    const auto e = exponential<1>(size * size * Real(-0.5));
    const V gaussian = e.numerator() / e.denominator();
    const V tail = gaussian * (sizeof(Real) == 8 ? polynomial(kNormalTail, t)
                                                 : polynomial(kShortNormalTail, t));
    const V below = tail - size * gaussian * Real(kDensity);  // The derivative at -|z|.
    return {positive_part(z) - size * tail, z > 0 ? 1 - below : below};
  }
};

// ELU: z for z > 0, and exp(z) - 1 otherwise.
struct Elu {
  static constexpr double growth = 1;
  static constexpr double kCurvature = 1, kDip = 0;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto [power, even, odd] = exponential<1>(smaller(z, V{}));
    const V below = ((power - 1) * even + (power + 1) * odd) / (even - odd);
    return {positive_part(z) + below, 1 + below};
  }
};

struct Sine {
  static constexpr double growth = 0;
  static constexpr double kCurvature = 1, kDip = 2;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto [sine, cosine] = sine_and_cosine(z);
    return {sine, cosine};
  }
};

struct SquaredRectifier {
  static constexpr double growth = 2;
  static constexpr double kCurvature = 2, kDip = 0;

  template <class V>
  Activated<V> operator()(V z) const {
    const V part = positive_part(z);
    return {part * part, part + part};
  }
};

// A user's activation, tabulated as a spline, which grows like |z|^growth. An argument beyond the
// spline's range throws std::invalid_argument. With `trial` it is clamped to the range instead.
// That mode is for the trial steps of a local optimiser, whose result is evaluated again without
// it.
struct Tabulated {
  std::shared_ptr<const Spline> spline;
  double growth;
  bool trial = false;

  template <class V>
  Activated<V> operator()(V z) const {
    const auto reach = ScalarOf<V>(spline->reach());
    if (!trial && any_lane((z > reach) | (z < -reach))) refuse();
    const auto [value, slope] = (*spline)(z);
    return {value, slope};
  }

  [[noreturn]] void refuse() const;
};

using Activation = std::variant<Rectifier, Sigmoid, Tanh, Silu, Softplus, Gelu, Elu, Sine,
                                SquaredRectifier, Tabulated>;

// Returns the built-in activation called `name`. Only "leaky_relu" uses `leak`. An unknown name
// throws std::invalid_argument, with a message that lists the known ones.
Activation activation_named(const std::string& name, double leak);

// Calls use(sigma), like std::visit. The plain and the smoothed ReLU, which are the commonest
// cases, get callables of their own, so that `use` is compiled for them without tests of `leak` and
// `smoothing`.
template <class Use>
void visit_specialised(Use use, const Activation& activation) {
  const auto* rectifier = std::get_if<Rectifier>(&activation);
  const auto plain = [&]<class Sigma>(const Sigma& sigma) {
    if constexpr (std::is_trivially_copyable_v<Sigma>) {
      use(sigma);
    } else {
      // The activation is passed by reference, because copying its shared_ptr would make threads
      // contend for the reference count.
      use([&sigma](auto z) { return sigma(z); });
    }
  };
  if (!rectifier || rectifier->leak != 0) return std::visit(plain, activation);
  const double smoothing = rectifier->smoothing;
  if (smoothing == 0) return use([](auto z) { return Rectifier{}(z); });
  use([smoothing](auto z) { return Rectifier::smoothed(z, smoothing); });
}

inline Activated<double> activate(const Activation& activation, double z) {
  using V = PackOf<double, 16>::type;
  const auto result = std::visit([z](const auto& sigma) { return sigma(splat<V>(z)); }, activation);
  return {result.value[0], result.slope[0]};
}

inline double growth_of(const Activation& activation) {
  return std::visit([](const auto& sigma) { return sigma.growth; }, activation);
}

}  // namespace rkbs
