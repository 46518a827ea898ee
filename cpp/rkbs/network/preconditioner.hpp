// A preconditioner in the form of a change of variables. It gives each atom of a pack local
// coordinates in which a local optimiser is well conditioned, whatever the offsets and scales of
// the inputs. It changes only the optimiser's path, never its objective.
//
// Suppose that an input is a calendar year. A unit whose kink lies among the data then has a bias
// of -2020 times its weight, to within a thousandth, and the next layer's bias depends as sharply
// on both. In the raw parameters, the objective has a narrow, curved ridge. So, as in batch
// normalisation, a hidden unit is described by its weights and by the centre of its
// pre-activations, which replaces its bias. Each coordinate is scaled by the unit's own spread on
// the data.
//
// Let a hidden unit have the weights w0 and the bias b0 at the origin. The coordinates q of its
// weights and p of its centre give the weights w and the bias b as follows:
//
//   asked = step * p                            the shift of the centre that p requests
//   along = <offset, q>
//   w = w0 + step * (q + offset * (weight_share * asked - shrinkage * along))
//   drift = <w, change of its inputs' centres>  the shift that the earlier layers cause
//   b = b0 + bias_share * asked - compensation * along - tracking * drift
//
// The centre of the unit's values then changes by slope * (asked + (1 - tracking) * drift). The
// structs Parameter and Unit define the coefficients. In a monotone space, the formulas give the
// free variables of a `SignMap`, which in turn gives the parameters.
#pragma once

#include <vector>

#include "rkbs/base/simd.hpp"
#include "rkbs/network/moments.hpp"
#include "rkbs/network/sign_map.hpp"

namespace rkbs {

template <class Real>
class Preconditioner {
 public:
  using V = Pack<Real>;

  // `inputs` are the moments of X. Both arguments must outlive the preconditioner. A lane whose
  // origin has not been set holds the atom whose parameters are all zero.
  Preconditioner(const Space& space, const Moments& inputs);

  // Makes `theta`, in the callers' order, the origin of one lane's coordinates.
  void set_origin(int lane, const double* theta);

  // Sets theta() and network() to the point with these coordinates. The coordinates, and the arrays
  // of all the methods below, are in the inner order.
  void move_to(const V* coordinates);

  const V* theta() const { return theta_.data(); }

  // The argument of the weight rho: the squared norm of theta(), with each parameter divided by its
  // scale in `Space::parameter_scales`.
  V square() const;

  // Parameters that give the same network function as theta(). Each rectifier with small
  // pre-activations is scaled up to a standard size, and its outgoing weights are scaled down to
  // match, so that one smoothing width suits the kinks of all units.
  const V* network() const { return network_.data(); }

  // On entry, `gradient` is the gradient of some function f with respect to network(). On return,
  // it is the gradient of factor * f + square_factor * square() / 2 with respect to the
  // coordinates.
  void pull_back(V* gradient, V factor, V square_factor);

 private:
  // The coefficients that map coordinates to one parameter. For a weight of a hidden unit, `step`
  // and `offset` come from the unit's UnitMetric. For its bias, `step` is the step of the centre of
  // the unit's pre-activations.
  struct Parameter {
    V origin, step, offset;
    V rescaling;  // network() is theta() times this factor.
  };

  // The coefficients and state of one hidden unit. The unit's last coordinate requests a shift of
  // the centre of its pre-activations. The shift is split between the weights and the bias so that
  // the change of the parameters has the least norm.
  struct Unit {
    V shrinkage;     // The shrinkage of the unit's UnitMetric.
    V weight_share;  // How far the weights move along the offsets, per unit of requested shift.
    V bias_share;    // The fraction of the requested shift that the bias provides.
    V compensation;  // The move of the bias per unit of `along`, which keeps the centre fixed.
    V tracking;      // 1 if the bias also cancels changes in the centres of the inputs, or else 0.
    V slope;         // d(centre of the values) / d(centre of the pre-activations)
    V change;        // The change of the centre of the values since the origin.
    V d_change;      // The derivative with respect to `change`, during `pull_back`.
  };

  Unit* units_of(int l) { return &units_[space_.layers[l].first_unit]; }

  V* variables() { return sign_map_ ? free_variables_.data() : theta_.data(); }

  const Space& space_;
  const Moments& inputs_;
  std::vector<Parameter> parameters_;
  std::vector<Unit> units_;
  std::vector<V> theta_, network_;
  std::vector<Real> inverse_scales_;
  std::optional<SignMap<Real>> sign_map_;
  std::vector<V> free_variables_;
};

}  // namespace rkbs
