// The transcendental functions behind the activations, on packs and without branches.
#pragma once

#include <bit>
#include <limits>
#include <numbers>

#include "rkbs/base/simd.hpp"

namespace rkbs {

// exp(x) = power * (even + odd) / (even - odd). The division is left to the caller, since tanh
// and the sigmoid need one anyway.
template <class V>
struct Exponential {
  V power, even, odd;

  V numerator() const { return power * (even + odd); }
  V denominator() const { return even - odd; }
};

// exp(Rate * z), which saturates short of overflow and of the denormals. With x = k ln 2 + r and
// |r| <= ln(2) / 2, the diagonal Pade approximant of exp(r) of degree 5 (3 in single precision)
// is within 9e-16 (6e-9).
template <int Rate, class V>
[[gnu::always_inline]] inline Exponential<V> exponential(V z) {
  using Real = ScalarOf<V>;
  using Limits = std::numeric_limits<Real>;
  constexpr int mantissa = Limits::digits - 1, bias = Limits::max_exponent - 1;
  constexpr double ln2 = std::numbers::ln2, reach = 0.9 * bias * ln2 / Rate;
  // Adding this rounds to an integer, and leaves k + bias in the low bits.
  constexpr Real shifter = Real(3ULL << (mantissa - 1)) + bias;

  z = clamp_lanes(z, -reach, reach);
  const V shifted = z * Real(Rate / ln2) + shifter;
  const V r = z - (shifted - shifter) * Real(ln2 / Rate), square = r * r;
  using Bits = typename PackOf<std::make_unsigned_t<ScalarOf<MaskOf<V>>>, sizeof(V)>::type;
  const V power = std::bit_cast<V>(std::bit_cast<Bits>(shifted) << mantissa);
  constexpr double a = Rate, a2 = a * a;
  if constexpr (sizeof(Real) == 8) {
    return {power, 1 + square * (a2 / 9 + square * (a2 * a2 / 1008)),
            r * (a / 2 + square * (a * a2 / 72 + square * (a * a2 * a2 / 30240)))};
  } else {
    return {power, 1 + square * Real(a2 / 10), r * (Real(a / 2) + square * Real(a * a2 / 120))};
  }
}

// 2 atanh(q) = log((1 + q) / (1 - q)) for 0 <= q <= 1/3, by its series.
template <class V>
[[gnu::always_inline]] inline V twice_atanh(V q) {
  using Real = ScalarOf<V>;
  constexpr int terms = sizeof(Real) == 8 ? 16 : 7;
  const V square = q * q;
  V sum{};
#pragma GCC unroll 16
  for (int k = terms - 1; k >= 0; --k) sum = sum * square + Real(2.0 / (2 * k + 1));
  return q * sum;
}

}  // namespace rkbs
