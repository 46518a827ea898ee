// A hypothesis space: the architecture of an atom's network, its activation, and the weight rho.
#pragma once

#include <memory>
#include <vector>

#include "rkbs/base/types.hpp"
#include "rkbs/network/activation.hpp"
#include "rkbs/network/weight.hpp"

namespace rkbs {

// One affine layer. Its parameters occupy one range of theta, in either of two orders:
//
//   the callers' order  the matrix W, row-major, followed by the biases b
//   the inner order     the rows of [W b], so that a bias is the weight of a constant input
struct Layer {
  int in, out;
  // The index in theta of the layer's first parameter.
  int offset;
  // The index of the layer's first unit among all units. Each hidden layer counts one more unit
  // than `out`, for the constant 1.
  int first_unit;

  int stride() const { return in + 1; }
  int size() const { return out * stride(); }
  int row(int unit) const { return offset + unit * stride(); }
};

struct Space {
  // `widths` has the size of each hidden layer. `scales` is empty, or has two numbers for each
  // layer. Before rho is evaluated, the layer's matrix is divided by the first and its bias by the
  // second. `monotone` is empty, or has 1, 0 or -1 for each input, as cone.hpp explains.
  //
  // Throws std::invalid_argument if a size is below 1, or if rho does not decay faster than the
  // network grows in theta. That is condition (17) of the paper that docs/method.md cites.
  Space(int inputs, const std::vector<int>& widths, int outputs, Activation activation,
        std::shared_ptr<const Weight> weight, const std::vector<double>& scales = {},
        std::vector<int> monotone = {});

  int inputs() const { return layers.front().in; }
  int outputs() const { return layers.back().out; }
  int depth() const { return static_cast<int>(layers.size()); }
  int parameters() const { return static_cast<int>(slots.size()); }
  int units() const { return layers.back().first_unit; }
  bool rectified() const { return std::holds_alternative<Rectifier>(activation); }

  bool is_monotone() const { return !monotone.empty(); }

  // Whether the activation or its slope may have a kink, which is a feature at every scale.
  bool kinked() const;

  // The scales by which a layer's matrix and its bias are divided before rho is evaluated.
  double weight_scale(const Layer& layer) const { return parameter_scales[layer.offset]; }
  double bias_scale(const Layer& layer) const { return parameter_scales[layer.offset + layer.in]; }

  // The norm of `count` parameters from index `first`, each divided by its scale. `theta` is in the
  // inner order.
  double norm_of(const Vector& theta, int first, int count) const {
    return theta.segment(first, count).cwiseQuotient(parameter_scales.segment(first, count)).norm();
  }

  // The degree of polynomial growth of the last hidden layer's values in the hidden parameters.
  double hidden_growth() const;

  // `check_inputs` throws std::invalid_argument unless X has at least one row and a column for each
  // input. `check_thetas` throws it unless `thetas` has no rows or a column for each parameter.
  void check_inputs(const MatrixView& X) const;
  void check_thetas(const MatrixView& thetas) const;

  // The norm that a layer has at a peak, if the other layers are small.
  double layer_radius() const { return std::sqrt(weight->best_output(0)); }

  // Returns a copy of this space for the trial steps of a local optimiser. A rectifier's kink is
  // smoothed over a half-width of `share` times the size that its pre-activations have near a peak,
  // on standardised data. A tabulated activation clamps out-of-range arguments instead of throwing.
  Space smoothed(double share) const;

  // `to_inner` copies a theta from the callers' order to the inner order, and `to_outer` does the
  // reverse. `to_inner` returns the argument of rho, which is the squared norm of the scaled
  // parameters. It throws std::invalid_argument if that is NaN or at least 1e250.
  double to_inner(const double* theta, double* inner) const;
  void to_outer(const double* inner, double* theta) const;

  // The squared norm of the hidden layers' parameters, each divided by its scale. `theta` is in the
  // callers' order.
  double hidden_square(const Eigen::Ref<const RowVector>& theta) const;

  // Returns the maximum of the dual function g over the output layers that the space allows, for
  // the hidden layers of `theta`, which is in the callers' order. On entry, `gradient` is the
  // gradient of <C, N> with respect to the output layer, in the inner order. On return, it is the
  // direction of the best output layer as a unit vector in the scaled parameters, or zero if the
  // maximum is 0.
  double aligned_value(const Eigen::Ref<const RowVector>& theta, Eigen::Ref<Vector> gradient) const;

  // Like `aligned_value`, and also writes the best output layer to `theta`, unless its direction is
  // zero.
  double align(Eigen::Ref<RowVector> theta, Eigen::Ref<Vector> gradient) const;

  std::vector<Layer> layers;
  std::vector<int> slots;   // Index p in the callers' order is slots[p] in the inner order.
  Vector parameter_scales;  // The scale of each parameter, in the inner order.
  bool has_scales;          // Whether `scales` was given. If not, every scale is 1.
  std::vector<int> monotone;
  Activation activation;
  std::shared_ptr<const Weight> weight;
};

}  // namespace rkbs
