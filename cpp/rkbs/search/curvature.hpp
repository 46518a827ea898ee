// Quasi-Newton models of the inverse Hessian, an independent one in each lane.
//
// update(s, y, rho) takes a step s, the fall y of the gradient along it, and rho = 1 / <s, y>. A
// lane with rho = 0 learns nothing. `scale` is the multiple of the identity that a model starts at.
#pragma once

#include <vector>

#include "rkbs/network/simd.hpp"

namespace rkbs {

// Full BFGS. Unlike the limited form it keeps converging on kinks, where ReLU peaks sit.
template <class V>
class DenseCurvature {
 public:
  DenseCurvature(int size, V scale) : size_(size), inverse_(size * size), image_(size) {
    for (int i = 0; i < size; ++i) inverse_[i * size + i] = scale;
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

// L-BFGS, for atoms whose full matrix would cost more than the network.
template <class V>
class LimitedCurvature {
 public:
  LimitedCurvature(int size, V scale)
      : size_(size), scale_(scale), steps_(kMemory * size), falls_(kMemory * size) {}

  void apply(const V* gradient, V* direction) {
    V alpha[kMemory];
    std::copy_n(gradient, size_, direction);
    const int oldest = std::max(0, count_ - kMemory);
    for (int n = count_ - 1; n >= oldest; --n) {
      const int k = n % kMemory;
      alpha[k] = rho_[k] * dot(&steps_[k * size_], direction, size_);
      for (int i = 0; i < size_; ++i) direction[i] -= alpha[k] * falls_[k * size_ + i];
    }
    for (int i = 0; i < size_; ++i) direction[i] *= scale_;
    for (int n = oldest; n < count_; ++n) {
      const int k = n % kMemory;
      const V factor = alpha[k] - rho_[k] * dot(&falls_[k * size_], direction, size_);
      for (int i = 0; i < size_; ++i) direction[i] += factor * steps_[k * size_ + i];
    }
  }

  void update(const V* s, const V* y, V rho) {
    const int k = count_++ % kMemory;
    std::copy_n(s, size_, &steps_[k * size_]);
    std::copy_n(y, size_, &falls_[k * size_]);
    rho_[k] = rho;
    scale_ = rho > 0 ? 1 / (rho * dot(y, y, size_)) : scale_;
  }

 private:
  static constexpr int kMemory = 16;
  int size_, count_ = 0;
  V scale_, rho_[kMemory] = {};
  std::vector<V> steps_, falls_;
};

}  // namespace rkbs
