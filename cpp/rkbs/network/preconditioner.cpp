#include "rkbs/network/preconditioner.hpp"

namespace rkbs {
namespace {

// The distance, in spreads, between a unit's centre and the activation's kink or bend, beyond which
// its bias stops compensating for changes in earlier layers. Such a unit need not keep its centre
// fixed, and doing so would itself create a narrow ridge along which a huge bias cancels.
constexpr double kDistantKink = 10;

// Returns the factor, at least 1, by which a layer's steps are lengthened when its norm is large. A
// heavy-tailed weight rho has peaks far from the origin, whose width grows with that distance.
double step_factor(const Space& space, const Layer& layer, const Vector& theta) {
  const double norm = space.norm_of(theta, layer.offset, layer.size());
  return std::max(1.0, norm / (kScaleSlack * space.layer_radius()));
}

}  // namespace

template <class Real>
Preconditioner<Real>::Preconditioner(const Space& space, const Moments& inputs)
    : space_(space),
      inputs_(inputs),
      parameters_(space.parameters()),
      units_(space.units()),
      theta_(space.parameters()),
      network_(space.parameters()) {
  for (const double scale : space.parameter_scales) inverse_scales_.push_back(Real(1 / scale));
  if (space.is_monotone()) {
    sign_map_.emplace(space);
    free_variables_.resize(space.parameters());
  }
}

template <class Real>
void Preconditioner<Real>::set_origin(int lane, const double* outer) {
  Vector theta(space_.parameters());
  for (int p = 0; p < space_.parameters(); ++p) theta[space_.slots[p]] = outer[p];
  Moments input = inputs_;
  // In network(), each input of the current layer is its value in theta() divided by its size.
  Vector sizes = Vector::Ones(space_.inputs());
  const auto signs = sign_map_ ? required_signs(space_, theta) : std::vector<std::optional<int>>();
  const auto set_sign = [&](int p, double step, double centre) {
    if (!sign_map_) return;
    parameters_[p].origin[lane] =
        Real(sign_map_->set_origin(lane, p, theta[p], signs[p], step, centre));
  };
  const auto set = [&](int p, double step, double offset, double rescaling) {
    Parameter& parameter = parameters_[p];
    parameter.origin[lane] = Real(theta[p]);
    parameter.step[lane] = Real(step);
    parameter.offset[lane] = Real(offset);
    parameter.rescaling[lane] = Real(rescaling);
  };

  for (int l = 0; l + 1 < space_.depth(); ++l) {
    const Layer& layer = space_.layers[l];
    const Moments z = preactivation_moments(layer, theta, input);
    Moments values = activated_moments(space_, z);
    const double least_gain = gain_range(space_, layer, input).least;
    const double factor = step_factor(space_, layer, theta),
                 radius = factor * space_.layer_radius();
    Vector next_sizes = Vector::Ones(layer.out);
    for (int o = 0; o < layer.out; ++o) {
      const int row = layer.row(o);
      // A rectifier is positively homogeneous, so its gain is taken relative to the unit's own
      // norm. The gain then gets a floor. For an activation without a kink, the floor is set by the
      // width of its bend, because it has no finer feature to resolve.
      const double norm = space_.norm_of(theta, row, layer.stride());
      const double own_gain = z.spread[o] / (space_.rectified() && norm > 0 ? norm : radius);
      const double gain =
          std::max(own_gain, space_.kinked() ? least_gain : space_.weight_scale(layer) / factor);
      const UnitMetric metric(space_, layer, input, kScaleSlack * gain);
      if (space_.rectified())
        next_sizes[o] = std::min(1.0, kScaleSlack * gain / space_.parameter_scales[0]);
      for (int i = 0; i < layer.in; ++i) {
        set(row + i, factor * metric.steps[i], metric.offsets[i], sizes[i] / next_sizes[o]);
        // The sign map needs the step of this weight alone. The whitening transform shortens that
        // step by its diagonal entry, `shrunk`.
        const double shrunk = 1 - metric.shrinkage * metric.offsets[i] * metric.offsets[i];
        set_sign(row + i, radius * metric.steps[i] * shrunk, input.centre[i]);
      }
      // The centre's step is proportional to the larger of the unit's spread and the kink's
      // distance from the data. It is capped at the shift that a parameter change of norm 1 can
      // produce.
      const double unit_change = space_.bias_scale(layer) * metric.root;
      const double distance = std::abs(z.centre[o]) / radius;
      const double step = std::min(unit_change, kScaleSlack * std::max(gain, distance));
      set(row + layer.in, factor * step, 0, 1 / next_sizes[o]);

      Unit& unit = units_of(l)[o];
      unit.shrinkage[lane] = Real(metric.shrinkage);
      unit.weight_share[lane] = Real(1 / (factor * unit_change * metric.root));
      unit.bias_share[lane] = Real(1 / (metric.root * metric.root));
      unit.compensation[lane] = Real(factor * space_.bias_scale(layer) / metric.root);
      unit.tracking[lane] = std::abs(z.centre[o]) < kDistantKink * gain * radius;
      unit.slope[lane] = Real(values.slope[o]);
    }
    input = std::move(values);
    sizes = std::move(next_sizes);
  }

  const Layer& last = space_.layers.back();
  const double factor = step_factor(space_, last, theta);
  for (int p = last.offset; p < space_.parameters(); ++p) {
    const int i = (p - last.offset) % last.stride();
    set(p, factor * space_.parameter_scales[p], 0, i < last.in ? sizes[i] : 1);
    set_sign(p, factor * space_.parameter_scales[p] * space_.layer_radius(), 0);
  }
}

template <class Real>
void Preconditioner<Real>::move_to(const V* coordinates) {
  for (int l = 0; l + 1 < space_.depth(); ++l) {
    const Layer& layer = space_.layers[l];
    for (int o = 0; o < layer.out; ++o) {
      const Parameter* parameters = &parameters_[layer.row(o)];
      const V* q = coordinates + layer.row(o);
      V* theta = variables() + layer.row(o);
      Unit& unit = units_of(l)[o];
      const V asked = parameters[layer.in].step * q[layer.in];
      V along{}, drift{};  // `drift` is the shift of the centre that the earlier layers cause.
      for (int i = 0; i < layer.in; ++i) along += parameters[i].offset * q[i];
      const V correction = unit.weight_share * asked - unit.shrinkage * along;
      for (int i = 0; i < layer.in; ++i) {
        theta[i] =
            parameters[i].origin + parameters[i].step * (q[i] + correction * parameters[i].offset);
      }
      for (int i = 0; i < layer.in && l > 0; ++i) drift += theta[i] * units_of(l - 1)[i].change;
      theta[layer.in] = parameters[layer.in].origin + unit.bias_share * asked -
                        unit.compensation * along - unit.tracking * drift;
      unit.change = unit.slope * (asked + (1 - unit.tracking) * drift);
    }
  }
  for (int p = space_.layers.back().offset; p < space_.parameters(); ++p) {
    variables()[p] = parameters_[p].origin + parameters_[p].step * coordinates[p];
  }
  if (sign_map_) sign_map_->apply(free_variables_.data(), theta_.data());
  for (int p = 0; p < space_.parameters(); ++p) network_[p] = theta_[p] * parameters_[p].rescaling;
}

template <class Real>
auto Preconditioner<Real>::square() const -> V {
  if (!space_.has_scales) return dot(theta_.data(), theta_.data(), space_.parameters());
  V sum{};
  for (int p = 0; p < space_.parameters(); ++p) {
    const V radial = theta_[p] * inverse_scales_[p];
    sum += radial * radial;
  }
  return sum;
}

// Reverse-mode differentiation of `move_to`, from the last layer to the first. A variable d_x holds
// the derivative with respect to x.
template <class Real>
void Preconditioner<Real>::pull_back(V* gradient, V factor, V square_factor) {
  for (int p = 0; p < space_.parameters(); ++p) {
    gradient[p] = factor * parameters_[p].rescaling * gradient[p] +
                  square_factor * (inverse_scales_[p] * inverse_scales_[p]) * theta_[p];
  }
  if (sign_map_) sign_map_->pull_back(gradient);
  for (int p = space_.layers.back().offset; p < space_.parameters(); ++p) {
    gradient[p] *= parameters_[p].step;
  }
  for (Unit& unit : units_) unit.d_change = V{};
  for (int l = space_.depth() - 2; l >= 0; --l) {
    const Layer& layer = space_.layers[l];
    for (int o = 0; o < layer.out; ++o) {
      const Parameter* parameters = &parameters_[layer.row(o)];
      const V* theta = variables() + layer.row(o);
      V* slopes = gradient + layer.row(o);
      const Unit& unit = units_of(l)[o];
      const V d_bias = slopes[layer.in], d_centre = unit.slope * unit.d_change;
      const V d_drift = (1 - unit.tracking) * d_centre - unit.tracking * d_bias;
      for (int i = 0; i < layer.in && l > 0; ++i) {
        Unit& input = units_of(l - 1)[i];
        input.d_change += d_drift * theta[i];
        slopes[i] += d_drift * input.change;
      }
      V d_correction{};
      for (int i = 0; i < layer.in; ++i) {
        slopes[i] *= parameters[i].step;
        d_correction += parameters[i].offset * slopes[i];
      }
      const V d_along = -unit.shrinkage * d_correction - unit.compensation * d_bias;
      for (int i = 0; i < layer.in; ++i) slopes[i] += d_along * parameters[i].offset;
      const V d_asked = unit.weight_share * d_correction + unit.bias_share * d_bias + d_centre;
      slopes[layer.in] = parameters[layer.in].step * d_asked;
    }
  }
}

template class Preconditioner<float>;
template class Preconditioner<double>;

}  // namespace rkbs
