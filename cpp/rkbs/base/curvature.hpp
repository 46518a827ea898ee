// Quasi-Newton models of the inverse Hessian.
//
// restart(lanes, scale) sets those lanes' models to `scale` times the identity. update(s, y, rho)
// takes a step s, the fall y of the gradient along it, and rho = 1 / <s, y>. A lane with rho = 0
// learns nothing.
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

  explicit DenseCurvature(int size) : size_(size), inverse_(size * size), image_(size) {}

  void restart(MaskOf<V> lanes, V scale) {
    for (V& entry : inverse_) entry = lanes ? V{} : entry;
    for (int i = 0; i < size_; ++i) inverse_[i * size_ + i] += lanes ? scale : V{};
  }

  void apply(const V* gradient, V* direction) {
    for (int i = 0; i < size_; ++i) direction[i] = dot(&inverse_[i * size_], gradient, size_);
  }

  void update(const V* s, const V* y, V rho) {
    V* u = image_.data();
    apply(y, u);
    const V half = (1 + rho * dot(y, u, size_)) / 2;
    for (int i = 0; i < size_; ++i) u[i] = rho * (half * s[i] - u[i]);
    for (int i = 0; i < size_; ++i) {
      V* row = &inverse_[i * size_];
      const V si = s[i], ui = u[i];
      for (int j = 0; j < size_; ++j) row[j] += si * u[j] + ui * s[j];
    }
  }

 private:
  int size_;
  std::vector<V> inverse_, image_;
};

// L-BFGS, where the full matrix would cost more than the objective.
template <class V, Coupling Lanes>
class LimitedCurvature {
 public:
  using Value = V;
  static constexpr Coupling kCoupling = Lanes;

  explicit LimitedCurvature(int size)
      : size_(size), steps_(kMemory * size), falls_(kMemory * size) {}

  void restart(MaskOf<V> lanes, V scale) {
    for (V& rho : rho_) rho = lanes ? V{} : rho;
    scale_ = lanes ? scale : scale_;
  }

  void apply(const V* gradient, V* direction) {
    V alpha[kMemory];
    std::copy_n(gradient, size_, direction);
    const long oldest = std::max(0L, count_ - kMemory);
    for (long n = count_ - 1; n >= oldest; --n) {
      const long k = n % kMemory;
      const V factor = alpha[k] = rho_[k] * inner<Lanes>(&steps_[k * size_], direction, size_);
      for (int i = 0; i < size_; ++i) direction[i] -= factor * falls_[k * size_ + i];
    }
    for (int i = 0; i < size_; ++i) direction[i] *= scale_;
    for (long n = oldest; n < count_; ++n) {
      const long k = n % kMemory;
      const V factor = alpha[k] - rho_[k] * inner<Lanes>(&falls_[k * size_], direction, size_);
      for (int i = 0; i < size_; ++i) direction[i] += factor * steps_[k * size_ + i];
    }
  }

  // Separate lanes share the ring, so one that learns nothing still spends a place in it.
  void update(const V* s, const V* y, V rho) {
    if (Lanes == Coupling::kJoint && rho[0] == 0) return;
    const long k = count_++ % kMemory;
    std::copy_n(s, size_, &steps_[k * size_]);
    std::copy_n(y, size_, &falls_[k * size_]);
    rho_[k] = rho;
    scale_ = rho > 0 ? 1 / (rho * inner<Lanes>(y, y, size_)) : scale_;
  }

 private:
  static constexpr long kMemory = 12;  // pairs: more cost time and save few evaluations
  int size_;
  long count_ = 0;
  V scale_{}, rho_[kMemory] = {};
  std::vector<V> steps_, falls_;
};

}  // namespace rkbs
