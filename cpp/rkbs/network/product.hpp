// The one register-blocked matrix product behind every layer, forwards and backwards:
//
//   finish(i, j, start(i, j) + sum over k of a(i, k) * b(k, j))
//
// Operands are given as functions that return packs or scalars; scalars are broadcast.
#pragma once

#include <algorithm>
#include <bit>

#include "rkbs/base/simd.hpp"

namespace rkbs {

template <class A, class B, class Start, class Finish>
struct Product {
  A a;
  B b;
  Start start;
  Finish finish;
};
template <class A, class B, class Start, class Finish>
Product(A, B, Start, Finish) -> Product<A, B, Start, Finish>;

// An I by J block in registers. Several Chains of partial sums, whose number divides `depth`,
// hide the latency of a block too small to do so itself.
template <class V, int I, int J, int Chains, class P>
[[gnu::always_inline]] inline void multiply_block(const P& p, long i0, long j0, long depth) {
  V sum[Chains][I][J];
#pragma GCC unroll 32
  for (int n = 0; n < Chains * I * J; ++n) {
    const int chain = n / (I * J), i = n / J % I, j = n % J;
    sum[chain][i][j] = chain == 0 ? splat<V>(p.start(i0 + i, j0 + j)) : V{};
  }
  long k = 0;
#pragma GCC unroll 1
  do {
#pragma GCC unroll 8
    for (int chain = 0; chain < Chains; ++chain, ++k) {
      V left[I];
#pragma GCC unroll 4
      for (int i = 0; i < I; ++i) left[i] = splat<V>(p.a(i0 + i, k));
#pragma GCC unroll 16
      for (int j = 0; j < J; ++j) {
        V right = splat<V>(p.b(k, j0 + j));
#ifdef __AVX2__
        if constexpr (I > 1) asm("" : "+v"(right));  // or GCC loads it anew for each use
#endif
#pragma GCC unroll 4
        for (int i = 0; i < I; ++i) sum[chain][i][j] += left[i] * right;
      }
    }
  } while (k < depth);
#pragma GCC unroll 32
  for (int n = 0; n < I * J; ++n) {
    V total = sum[0][n / J][n % J];
#pragma GCC unroll 8
    for (int chain = 1; chain < Chains; ++chain) total += sum[chain][n / J][n % J];
    p.finish(i0 + n / J, j0 + n % J, total);
  }
}

// Covers `rows` by strips of 4, 2 and 1.
template <class Strip>
[[gnu::always_inline]] inline void for_strips(long rows, Strip strip) {
  long i = 0;
  for (; i + 4 <= rows; i += 4) strip.template operator()<4>(i);
  if (rows & 2) strip.template operator()<2>(i);
  if (rows & 1) strip.template operator()<1>(rows - 1);
}

// The product whose columns are a tile of data.
template <class V, int Tile, class P>
[[gnu::always_inline]] inline void multiply_across_tile(long rows, long depth, const P p) {
  for_strips(rows, [&]<int I>(long i) __attribute__((always_inline)) {
    constexpr int J = std::min(Tile, kRegisters / 2 / I);
    for (long j = 0; j < Tile; j += J) multiply_block<V, I, J, 1>(p, i, j, depth);
  });
}

template <class V, int Tile, int I, int J, class P>
[[gnu::always_inline]] inline void multiply_narrower(const P& p, long i, long j, long width) {
  if (width == J) {
    constexpr int chains = std::min<int>(Tile, std::bit_ceil(1U + 6U / (I * J)));
    multiply_block<V, I, J, chains>(p, i, j, Tile);
  } else if constexpr (J > 1) {
    multiply_narrower<V, Tile, I, J - 1>(p, i, j, width);
  }
}

// The product that sums over a tile of data. Columns are cut into nearly equal blocks, since a
// thin remainder would run at a fraction of the speed.
template <class V, int Tile, class P>
[[gnu::always_inline]] inline void multiply_over_tile(long rows, long columns, const P p) {
  for_strips(rows, [&]<int I>(long i) __attribute__((always_inline)) {
    constexpr int widest = std::min(12, (kRegisters - 1 - I) / I);
    for (long j = 0, width = 0; j < columns; j += width) {
      const long left = columns - j;
      width = left <= widest ? left : std::min<long>(widest, (left + 1) / 2);
      multiply_narrower<V, Tile, I, widest>(p, i, j, width);
    }
  });
}

}  // namespace rkbs
