// Quasi-Newton models of the inverse Hessian.
//
// restart(lanes, scale) sets those lanes' models to `scale` times the identity.
// update(s, y, rho, gradient, direction) takes a step s, the fall y of the gradient along it, and
// rho = 1 / <s, y>, and turns the direction of the old gradient into that of the new one. A lane
// with rho = 0 learns nothing.
#pragma once

#include <algorithm>
#include <vector>

#include "rkbs/base/simd.hpp"

namespace rkbs {

// Whether each lane of a vector of packs is a problem of its own, or all make one long vector.
enum class Coupling { kSeparate, kJoint };

template <Coupling Lanes, class V>
V inner(const V* a, const V* b, int size) {
  const V product = dot(a, b, size);
  return Lanes == Coupling::kJoint ? splat<V>(sum_lanes(product)) : product;
}

// Full BFGS. Unlike the limited form it keeps converging on kinks, where ReLU peaks sit.
template <class V>
class DenseCurvature {
 public:
  using Value = V;
  static constexpr Coupling kCoupling = Coupling::kSeparate;

  explicit DenseCurvature(int size)
      : size_(size), lower_(size * (size + 1) / 2), s_(size), u_(size), image_(size) {}

  void restart(MaskOf<V> lanes, V scale) {
    V* row = lower_.data();
    for (int i = 0; i < size_; row += ++i) {
      for (int j = 0; j < i; ++j) row[j] = lanes ? V{} : row[j];
      row[i] = lanes ? scale : row[i];
      u_[i] = lanes ? V{} : u_[i];
    }
  }

  // The matrix is the cost, so it is read once: its product with y is the difference of those with
  // the two gradients, and the change s u^T + u s^T waits for the next call.
  void update(const V* s, const V* y, V rho, const V* gradient, V* direction) {
    change_and_multiply(gradient);
    V *u = u_.data(), *image = image_.data();
    for (int i = 0; i < size_; ++i) u[i] = rho > 0 ? direction[i] - image[i] : V{};
    const V half = (1 + rho * dot(y, u, size_)) / 2;
    for (int i = 0; i < size_; ++i) u[i] = rho * (half * s[i] - u[i]);
    const V along_s = dot(s, gradient, size_), along_u = dot(u, gradient, size_);
    for (int i = 0; i < size_; ++i) direction[i] = image[i] + along_u * s[i] + along_s * u[i];
    std::copy_n(s, size_, s_.data());
  }

 private:
  // Two rows at a time, which share their operands.
  void change_and_multiply(const V* g) {
    const V *s = s_.data(), *u = u_.data();
    V *image = image_.data(), *row = lower_.data();
    const auto changed = [&](V& entry, int i, int j) { return entry += s[i] * u[j] + u[i] * s[j]; };
    int i = size_ % 2;
    if (i == 1) image[0] = changed(*row++, 0, 0) * g[0];
    for (; i < size_; row += 2 * i + 3, i += 2) {
      V* next = row + i + 1;
      const V s0 = s[i], u0 = u[i], g0 = g[i], s1 = s[i + 1], u1 = u[i + 1], g1 = g[i + 1];
      const V across = changed(next[i], i + 1, i);
      V sum0 = changed(row[i], i, i) * g0 + across * g1;
      V sum1 = changed(next[i + 1], i + 1, i + 1) * g1 + across * g0;
      for (int j = 0; j < i; ++j) {
        const V sj = s[j], uj = u[j], gj = g[j];
        const V a = row[j] + s0 * uj + u0 * sj, b = next[j] + s1 * uj + u1 * sj;
        row[j] = a, next[j] = b;
        sum0 += a * gj, sum1 += b * gj;
        image[j] = image[j] + a * g0 + b * g1;
      }
      image[i] = sum0, image[i + 1] = sum1;
    }
  }

  int size_;
  std::vector<V> lower_, s_, u_, image_;  // the lower triangle, by rows
};

// L-BFGS, where the full matrix would cost more than the objective.
template <class V, Coupling Lanes>
class LimitedCurvature {
 public:
  using Value = V;
  static constexpr Coupling kCoupling = Lanes;

  explicit LimitedCurvature(int size)
      : size_(size),
        memory_(std::clamp<long>(kCache / (2 * size * sizeof(V)), kLeastMemory, kMemory)),
        steps_(memory_ * size),
        falls_(memory_ * size) {}

  void restart(MaskOf<V> lanes, V scale) {
    for (V& rho : rho_) rho = lanes ? V{} : rho;
    scale_ = lanes ? scale : scale_;
  }

  void update(const V* s, const V* y, V rho, const V* gradient, V* direction) {
    remember(s, y, rho);
    V alpha[kMemory];
    std::copy_n(gradient, size_, direction);
    const long oldest = std::max(0L, count_ - memory_);
    for (long n = count_ - 1; n >= oldest; --n) {
      const long k = n % memory_;
      const V factor = alpha[k] = rho_[k] * inner<Lanes>(&steps_[k * size_], direction, size_);
      for (int i = 0; i < size_; ++i) direction[i] -= factor * falls_[k * size_ + i];
    }
    for (int i = 0; i < size_; ++i) direction[i] *= scale_;
    for (long n = oldest; n < count_; ++n) {
      const long k = n % memory_;
      const V factor = alpha[k] - rho_[k] * inner<Lanes>(&falls_[k * size_], direction, size_);
      for (int i = 0; i < size_; ++i) direction[i] += factor * steps_[k * size_ + i];
    }
  }

 private:
  // Separate lanes share the ring, so one that learns nothing still spends a place in it.
  void remember(const V* s, const V* y, V rho) {
    if (Lanes == Coupling::kJoint && rho[0] == 0) return;
    const long k = count_++ % memory_;
    std::copy_n(s, size_, &steps_[k * size_]);
    std::copy_n(y, size_, &falls_[k * size_]);
    rho_[k] = rho;
    scale_ = rho > 0 ? 1 / (rho * inner<Lanes>(y, y, size_)) : scale_;
  }

  static constexpr long kMemory = 12;      // pairs: more cost time and save few evaluations
  static constexpr long kLeastMemory = 4;  // if they would not fit in this many bytes of cache,
  static constexpr long kCache = 1 << 21;  // where reading them costs more than the objective
  int size_;
  long memory_, count_ = 0;
  V scale_{}, rho_[kMemory] = {};
  std::vector<V> steps_, falls_;
};

}  // namespace rkbs
