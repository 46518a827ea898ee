#include "rkbs/proof/affine.hpp"

#include <limits>

#include "rkbs/network/cone.hpp"

namespace rkbs {
namespace {

// The rounding error that is allowed for one unit, relative to its size. It is hundreds of times
// the unit roundoff, while an activation is computed to within a few.
constexpr double kRounding = 1e-13;
// The radius of a pre-activation above which a constant enclosure is tried. On a narrower range,
// the tangent is always tighter.
constexpr double kWideRange = 0.5;
// The floor on an axis's sensitivity. Even if an input is small, the weight rho varies along its
// axis.
constexpr double kLeastSensitivity = 0.3;
// The least and the largest radius that is tried for the root box.
constexpr double kLeastRoot = 0x1p-20, kLargestRoot = 0x1p100;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// An affine form, which stands for centre + <linear, e> + remainder * e'. The noise symbols e are
// the position in the box, scaled to [-1, 1], and e' is an unknown number in [-1, 1].
struct Form {
  Point linear = Point::Zero();
  double centre = 0, remainder = 0;

  double radius() const { return linear.cwiseAbs().sum() + remainder; }
};

// sigma(z) is within `error` of value + slope * (z - centre) on the range of z.
struct Line {
  double value, slope, error;
};

Line relax(const Rectifier& sigma, double centre, double radius) {
  if (centre >= radius) return {centre, 1, 0};
  if (centre <= -radius) return {sigma.leak * centre, sigma.leak, 0};
  const double share = 0.5 + 0.5 * centre / radius;
  const double slope = sigma.leak + (1 - sigma.leak) * share;
  const double half = (1 - sigma.leak) * share * (radius - centre) / 2;
  return {slope * centre + half, slope, half};
}

// Encloses a smooth activation by its tangent at the centre, with Taylor's bound on the error. On a
// wide range it uses a constant instead, if this has the smaller error.
template <class Smooth>
Line relax(const Smooth& sigma, double centre, double radius) {
  using V = PackOf<double, 16>::type;
  const double tangent_error = Smooth::kCurvature * radius * radius / 2;
  if (radius > kWideRange) {
    const V ends = sigma(V{centre - radius, centre + radius}).value;
    const double half = (ends[1] - ends[0]) / 2 + Smooth::kDip;
    if (half < tangent_error) return {(ends[0] + ends[1]) / 2, 0, half};
  }
  const auto tangent = sigma(splat<V>(centre));
  return {tangent.value[0], tangent.slope[0], tangent_error};
}

Line relax(const Tabulated&, double, double) { return {0, 0, kInfinity}; }

template <class Sigma>
void apply_layer(const Sigma& sigma, const Layer& layer, const Vector& parameter_scales,
                 const Box& box, const Form* in, Form* out) {
  for (int o = 0; o < layer.out; ++o) {
    Form z;
    double size = 1;
    for (int i = 0, p = layer.row(o); i <= layer.in; ++i, ++p) {
      const double w = parameter_scales[p] * box.centre[p], r = parameter_scales[p] * box.radius[p],
                   spread = in[i].radius();
      z.centre += w * in[i].centre;
      z.linear += w * in[i].linear + Point::Unit(p) * (r * in[i].centre);
      z.remainder += std::abs(w) * in[i].remainder + r * spread;
      size += (std::abs(w) + r) * (std::abs(in[i].centre) + spread);
    }
    const Line line = relax(sigma, z.centre, z.radius());
    out[o] = {line.slope * z.linear, line.value,
              std::abs(line.slope) * z.remainder + line.error +
                  kRounding * (sigma.growth > 1 ? size * size : size)};
  }
  out[layer.out] = {Point::Zero(), 1, 0};
}

}  // namespace

AffineBoxes::AffineBoxes(const Space& space, const Matrix& X, const Matrix& C, double level,
                         double cutoff)
    : space_(space), X_(X), C_(C), level_(level), cutoff_(cutoff), sensitivity_(Point::Ones()) {
  const Layer& first = space.layers[0];
  for (int o = 0; o < first.out; ++o) {
    for (int i = 0; i < first.in; ++i) {
      sensitivity_[first.row(o) + i] =
          std::max(kLeastSensitivity, X.col(i).norm() / std::sqrt(X.rows()));
    }
  }
}

double AffineBoxes::tail_bound(double norm) const {
  const Weight& weight = *space_.weight;
  const double growth = growth_of(space_.activation),
               largest_scale = space_.parameter_scales.maxCoeff();
  const double n = norm * norm;
  // The bound below is a polynomial in the norm, times the profile. It holds for all larger norms
  // only if it decreases from here on. So the profile must fall faster than the leading term grows.
  if (-2 * n * weight.log_slope(n + weight.best_output(n)) < space_.hidden_growth())
    return kInfinity;
  Eigen::ArrayXd size = X_.rowwise().norm();
  for (int l = 0; l + 1 < space_.depth(); ++l) {
    size = std::sqrt(space_.layers[l].out) +
           (growth > 0) * (largest_scale * norm * (size + 1)).pow(growth);
  }
  return (1 + kRounding * (X_.rows() + 100)) * largest_scale *
         C_.rowwise().norm().dot((size + 1).matrix()) * std::exp(weight.log_profile(n));
}

std::deque<AffineBoxes::Cell> AffineBoxes::roots() const {
  double norm = kLeastRoot;
  while (!(tail_bound(norm) <= level_)) {
    if ((norm *= 2) > kLargestRoot)
      throw std::invalid_argument("the weight falls too slowly for a proof");
  }
  Box box;
  box.radius.head(space_.layers.back().offset).setConstant(norm);
  return {{box}};
}

// Each unit's possible orientations are found independently of the other units in its layer. This
// may allow too many, which is safe, and it is exact for a box of radius 0.
std::vector<AffineBoxes::Orientations> AffineBoxes::orientations(const Box& box) const {
  if (!space_.is_monotone()) return std::vector<Orientations>(space_.layers.back().in);
  std::vector<Orientations> inputs;
  for (const int sign : space_.monotone) inputs.push_back({sign > 0, sign < 0, sign == 0});
  for (int l = 0; l + 1 < space_.depth(); ++l) {
    const Layer& layer = space_.layers[l];
    std::vector<Orientations> units(layer.out, {true, true, true});
    for (int o = 0; o < layer.out; ++o) {
      bool has_oriented_input = false;
      for (int i = 0, p = layer.row(o); i < layer.in; ++i, ++p) {
        const bool up = box.centre[p] + box.radius[p] >= 0,
                   down = box.centre[p] - box.radius[p] <= 0;
        const auto [rising, falling, unoriented] = inputs[i];
        has_oriented_input |= rising || falling;
        units[o].rising &= unoriented || (rising && up) || (falling && down);
        units[o].falling &= unoriented || (rising && down) || (falling && up);
        units[o].unoriented &= unoriented || (up && down);
      }
      if (!has_oriented_input) units[o].rising = units[o].falling = false;
    }
    inputs = std::move(units);
  }
  return inputs;
}

// A sign-constrained weight is set to 0 if its range in the box includes 0. Otherwise the faces of
// the cone would never be tried, because the centres of ever smaller boxes do not lie on them.
Point AffineBoxes::representative(const Box& box) const {
  const int hidden = space_.layers.back().offset;
  Vector theta = Vector::Zero(space_.parameters());
  theta.head(hidden) = box.centre.head(hidden);
  const auto signs = required_signs(space_, theta);
  for (int p = 0; p < hidden; ++p) {
    if (signs[p] && std::abs(theta[p]) <= box.radius[p]) theta[p] = 0;
  }
  reflect_into_cone(space_, theta);
  Point point = Point::Zero();
  point.head(hidden) = theta.head(hidden);
  return point;
}

AffineBoxes::Enclosure AffineBoxes::enclose(const Box& box) const {
  const Layer& last = space_.layers.back();
  const std::vector<Orientations> allowed = orientations(box);
  const auto misses_cone = [](const Orientations& unit) {
    return !(unit.rising || unit.falling || unit.unoriented);
  };
  if (std::ranges::any_of(allowed, misses_cone)) return {0, 0, {0, 1}};
  std::vector<Form> sums(last.size());
  double magnitude = 0;
  std::visit(
      [&](const auto& sigma) {
        Form buffers[2][kBoxDimensions + 1];
        for (Index j = 0; j < X_.rows(); ++j) {
          Form *in = buffers[0], *out = buffers[1];
          for (Index i = 0; i <= X_.cols(); ++i)
            in[i] = {Point::Zero(), i < X_.cols() ? X_(j, i) : 1, 0};
          for (int l = 0; l + 1 < space_.depth(); ++l, std::swap(in, out)) {
            apply_layer(sigma, space_.layers[l], space_.parameter_scales, box, in, out);
          }
          for (int k = 0; k < last.out; ++k) {
            for (int i = 0; i <= last.in; ++i) {
              Form& sum = sums[k * last.stride() + i];
              const double c = C_(j, k) * space_.parameter_scales[last.row(k) + i];
              sum.centre += c * in[i].centre;
              sum.linear += c * in[i].linear;
              sum.remainder += std::abs(c) * in[i].remainder;
              magnitude += std::abs(c) * (std::abs(in[i].centre) + in[i].radius());
            }
          }
        }
      },
      space_.activation);

  const double rounding = std::numeric_limits<double>::epsilon() * (X_.rows() + 100) * magnitude;
  // An oriented unit's outgoing weight must have a given sign, so its entry of C^T H counts only
  // where it has this sign. The entry is therefore replaced by a relaxation of relu(sign * entry).
  for (int p = 0; p < last.size(); ++p) {
    if (p % last.stride() == last.in) continue;
    const auto [rising, falling, unoriented] = allowed[p % last.stride()];
    if (unoriented || (rising && falling)) continue;
    Form& sum = sums[p];
    const double sign = rising ? 1 : -1;
    const Line line = relax(Rectifier{}, sign * sum.centre, sum.radius() + rounding);
    sum = {sign * line.slope * sum.linear, line.value, line.slope * sum.remainder + line.error};
  }

  // The square root lies below its tangent, which gives |C^T H| <= height + <gradient, e> / root.
  double square = 0, linear_square = 0, remainder = 0, crude = 0;
  Point gradient = Point::Zero();
  for (const Form& sum : sums) {
    square += sum.centre * sum.centre;
    linear_square += std::pow(sum.linear.cwiseAbs().sum(), 2);
    remainder += sum.remainder * sum.remainder;
    crude += std::pow(std::abs(sum.centre) + sum.radius(), 2);
    gradient += sum.centre * sum.linear;
  }
  const double root = std::sqrt(square + linear_square) + 1e-150;
  const double height = root + std::sqrt(remainder) + rounding;
  // The logarithm also lies below its tangent, so after this division, log |C^T H| is at most
  // log(height) + <gradient, e>.
  gradient /= root * height;

  // The profile's logarithm is convex in n = |phi|^2, so it lies below its chord. The logarithm of
  // the bound is then a sum of concave parabolas, one in each coordinate, which are maximised
  // separately.
  const Weight& weight = *space_.weight;
  const double least = (box.centre.cwiseAbs() - box.radius).cwiseMax(0).squaredNorm();
  const double most = (box.centre.cwiseAbs() + box.radius).squaredNorm();
  const double top = weight.log_profile(least);
  const double fall =
      most > least ? std::max(0.0, top - weight.log_profile(most)) / (most - least) : 0;
  double exponent = top + fall * least;
  for (int p = 0; p < last.offset; ++p) {
    const double c = box.centre[p], r = box.radius[p];
    const double rise = gradient[p] - 2 * fall * c * r, curvature = 2 * fall * r * r;
    const double e = std::abs(rise) < curvature ? rise / curvature : std::copysign(1.0, rise);
    exponent += gradient[p] * e - fall * (c + r * e) * (c + r * e);
  }
  Range own, other;
  for (int i = 0; i < last.size(); ++i) {
    Range& part = i % last.stride() == 0 ? own : other;
    const double size = std::abs(sums[i].centre), radius = sums[i].radius() + rounding;
    part.low += std::pow(std::max(0.0, size - radius), 2);
    part.high += std::pow(size + radius, 2);
  }
  const Range share{own.low / (own.low + other.high + 1e-300),
                    1 - other.low / (own.high + other.low + 1e-300)};
  if (!std::isfinite(height + exponent + crude)) return {kInfinity, 0, {0, 1}};
  const double slack = kRounding * (10 + std::abs(top) + fall * most);
  return {std::min(height * std::exp(exponent + slack),
                   (std::sqrt(crude) + rounding) * std::exp(top + slack)),
          std::sqrt(square) * std::exp(weight.log_profile(box.centre.squaredNorm())), share};
}

bool AffineBoxes::may_be_balanced(const Box& box, const Enclosure& enclosure) const {
  const Point least = (box.centre.cwiseAbs() - box.radius).cwiseMax(0).cwiseAbs2();
  const Point most = (box.centre.cwiseAbs() + box.radius).cwiseAbs2();
  for (int l = 0; l + 1 < space_.depth(); ++l) {
    const Layer &layer = space_.layers[l], &next = space_.layers[l + 1];
    const bool last = l + 2 == space_.depth();
    for (int unit = 0; unit < (last ? 1 : layer.out); ++unit) {
      Range out;
      if (last) {
        out = {space_.weight->best_output(least.sum()) * enclosure.first_share.low,
               space_.weight->best_output(most.sum()) * (enclosure.first_share.high + 1e-15)};
      }
      for (int o = 0; o < next.out && !last; ++o) {
        out.low += least[next.row(o) + unit];
        out.high += most[next.row(o) + unit];
      }
      const Range in{least.segment(layer.row(unit), layer.stride()).sum(),
                     most.segment(layer.row(unit), layer.stride()).sum()};
      if (in.low > out.high * (1 + kRounding) || out.low > in.high * (1 + kRounding)) return false;
    }
  }
  return true;
}

Finding AffineBoxes::examine(const Cell& cell) const {
  const Enclosure enclosure = enclose(cell.box);
  if (enclosure.bound <= level_ || (space_.rectified() && !may_be_balanced(cell.box, enclosure)))
    return {Finding::kCleared};
  if (enclosure.estimate > cutoff_) {
    const Point point = representative(cell.box);
    if (enclose({point}).estimate > cutoff_) return {Finding::kAboveCutoff, 0, point};
  }
  Finding finding{Finding::kOpen};
  cell.box.radius.cwiseProduct(sensitivity_).maxCoeff(&finding.axis);
  return finding;
}

}  // namespace rkbs
