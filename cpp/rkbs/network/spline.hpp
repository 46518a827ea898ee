// A user's function of one variable, as polynomial pieces that widen with the distance from 0.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

#include "rkbs/base/simd.hpp"
#include "rkbs/base/types.hpp"

namespace rkbs {

// Each octave of |z| + kKnee is cut into 2^bits equal cells, so a cell's number is the leading
// bits of that sum. A piece is a polynomial in the distance of |z| from the start of its cell.
class Spline {
 public:
  static constexpr double kKnee = 8;  // up to here, where most values lie, all cells are equal
  static constexpr int kTerms = 6;    // cells a quarter wide then give a sine to 1e-10

  // Row 2 c of `pieces` has the coefficients of cell c for z >= 0, and the next those for z < 0.
  Spline(const Matrix& pieces, int bits)
      : bits_(bits),
        tables_({pieces.data(), pieces.data() + pieces.size()},
                {pieces.data(), pieces.data() + pieces.size()}) {
    const Index cells = pieces.rows() / 2, within = cells % (1 << bits);
    reach_ = std::ldexp(kKnee * (1 + std::ldexp(within, -bits)), cells >> bits) - kKnee;
    reach_ -= kEdge * (reach_ + kKnee);
  }

  double reach() const { return reach_; }

  // The value and the slope. Beyond the reach, and for NaN, they are those at the reach.
  template <class V>
  [[gnu::always_inline]] std::pair<V, V> operator()(V z) const {
    using Real = ScalarOf<V>;
    using Bits = MaskOf<V>;
    const int shift = std::numeric_limits<Real>::digits - 1 - bits_;
    const Bits negative = z < 0;
    const V knee = splat<V>(kKnee), size = smaller(negative ? -z : z, splat<V>(reach_));
    const Bits leading = std::bit_cast<Bits>(size + knee) >> shift;
    const Bits row = 2 * (leading - (std::bit_cast<Bits>(knee) >> shift)) - negative;
    const V distance = size - (std::bit_cast<V>(leading << shift) - knee);
    const Real* table = std::get<std::vector<Real>>(tables_).data();
    V value{}, slope{};
#pragma GCC unroll 8
    for (int k = kTerms - 1; k >= 0; --k) {
      V term{};
#pragma GCC unroll 16
      for (std::size_t lane = 0; lane < sizeof(V) / sizeof(Real); ++lane) {
        term[lane] = table[row[lane] * kTerms + k];
      }
      slope = slope * distance + value;
      value = value * distance + term;
    }
    return {value, negative ? -slope : slope};
  }

  std::pair<double, double> at(double z) const {
    const auto [value, slope] = (*this)(splat<PackOf<double, 16>::type>(z));
    return {value[0], slope[0]};
  }

 private:
  static constexpr double kEdge = 1e-6;  // keeps single precision inside the last cell

  int bits_;
  double reach_;
  std::tuple<std::vector<float>, std::vector<double>> tables_;
};

}  // namespace rkbs
