// Branch-free SIMD implementations of the transcendental functions that the activations need.
#pragma once

#include <array>
#include <bit>
#include <limits>
#include <numbers>
#include <utility>

#include "rkbs/base/simd.hpp"

namespace rkbs {

template <class V>
using BitsOf = typename PackOf<std::make_unsigned_t<ScalarOf<MaskOf<V>>>, sizeof(V)>::type;

// The magic number 1.5 * 2^(mantissa bits). Adding it to a number of much smaller magnitude rounds
// that number to the nearest integer, and leaves the integer in the low bits of the sum.
template <class Real>
inline constexpr Real kShifter = Real(3ULL << (std::numeric_limits<Real>::digits - 2));

// An exponential as an unevaluated fraction: exp(x) = power * (even + odd) / (even - odd). `power`
// is a power of two, and `even` and `odd` are the even and odd terms of a Pade numerator. The
// division is left to the caller, since tanh and the sigmoid can merge it with their own.
template <class V>
struct Exponential {
  V power, even, odd;

  V numerator() const { return power * (even + odd); }
  V denominator() const { return even - odd; }
};

// Returns exp(x) for x = Rate * z. The argument is clamped so that the result neither overflows nor
// becomes subnormal. Range reduction writes x = k ln 2 + r with |r| <= ln(2) / 2, and exp(r) is
// replaced by its diagonal Pade approximant. That has degree 5 and a relative error within 9e-16 in
// double precision, and degree 3 and a relative error within 6e-9 in single precision.
template <int Rate, class V>
[[gnu::always_inline]] inline Exponential<V> exponential(V z) {
  using Real = ScalarOf<V>;
  using Limits = std::numeric_limits<Real>;
  constexpr int mantissa = Limits::digits - 1, bias = Limits::max_exponent - 1;
  constexpr double ln2 = std::numbers::ln2, reach = 0.9 * bias * ln2 / Rate;
  constexpr Real shifter = kShifter<Real> + bias;

  z = clamp_lanes(z, -reach, reach);
  const V shifted = z * Real(Rate / ln2) + shifter;
  const V r = z - (shifted - shifter) * Real(ln2 / Rate), square = r * r;
  const V power = std::bit_cast<V>(std::bit_cast<BitsOf<V>>(shifted) << mantissa);
  constexpr double a = Rate, a2 = a * a;
  if constexpr (sizeof(Real) == 8) {
    return {power, 1 + square * (a2 / 9 + square * (a2 * a2 / 1008)),
            r * (a / 2 + square * (a * a2 / 72 + square * (a * a2 * a2 / 30240)))};
  } else {
    return {power, 1 + square * Real(a2 / 10), r * (Real(a / 2) + square * Real(a * a2 / 120))};
  }
}

// Returns 2 atanh(q) = log((1 + q) / (1 - q)) for 0 <= q <= 1/3, by its Taylor series.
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

// Evaluates a polynomial by Horner's rule. The coefficients are in order of increasing degree.
template <class V, std::size_t N>
[[gnu::always_inline]] inline V polynomial(const std::array<double, N>& coefficients, V x) {
  V sum = splat<V>(coefficients[N - 1]);
#pragma GCC unroll 16
  for (int k = N - 2; k >= 0; --k) sum = sum * x + ScalarOf<V>(coefficients[k]);
  return sum;
}

// The Taylor coefficients of x^(Offset + 2 k) in the cosine (Offset = 0) or the sine (Offset = 1).
template <int Offset, std::size_t N>
inline constexpr std::array<double, N> kSinCosSeries = [] {
  std::array<double, N> terms{1};
  for (std::size_t k = 1; k < N; ++k) {
    terms[k] = -terms[k - 1] / ((2 * k + Offset) * (2 * k + Offset - 1));
  }
  return terms;
}();

// Returns sin(z) and cos(z), with an error of a few times the rounding error of z. Range reduction
// writes z = k pi + r, so that sin(z) = (-1)^k sin(r) and cos(z) = (-1)^k cos(r).
template <class V>
[[gnu::always_inline]] inline std::pair<V, V> sine_and_cosine(V z) {
  using Real = ScalarOf<V>;
  constexpr double pi = std::numbers::pi;
  constexpr std::size_t terms = sizeof(Real) == 8 ? 11 : 6;
  const V shifted = z * Real(1 / pi) + kShifter<Real>;
  const V r = clamp_lanes(z - (shifted - kShifter<Real>)*Real(pi), -pi, pi), square = r * r;
  const auto sign = std::bit_cast<BitsOf<V>>(shifted) << (8 * sizeof(Real) - 1);
  const auto flip = [&](V v) { return std::bit_cast<V>(std::bit_cast<BitsOf<V>>(v) ^ sign); };
  return {flip(r * polynomial(kSinCosSeries<1, terms>, square)),
          flip(polynomial(kSinCosSeries<0, terms>, square))};
}

// The coefficients of polynomials p that approximate the upper tail of the standard normal:
//
//   1 - Phi(a) = exp(-a^2 / 2) * p((4 - a) / (4 + a)),  for a >= 0.
//
// Both are weighted least-squares fits. The error in a * (1 - Phi(a)) is within 2e-15 for
// kNormalTail, and within 8e-8 for kShortNormalTail, which serves single precision.
inline constexpr std::array<double, 14> kNormalTail = {
    0.09441064130156794,     0.17039772157887428,    0.12437925476471641,   0.07170741162052278,
    0.030864797070866257,    0.008491989660252396,   0.0005084670174906779, -0.000642516893433938,
    -0.00017767592482207487, 2.9157252195763752e-05, 4.783812514493949e-05, -1.934836499835307e-05,
    2.1990009364948426e-06,  6.379068758248126e-08};
inline constexpr std::array<double, 7> kShortNormalTail = {
    0.0944211087178358,   0.17030011514348242,  0.12463539508018474,   0.07186131869948702,
    0.028979358316553516, 0.011999466524802636, -0.0021967157517292233};

}  // namespace rkbs
