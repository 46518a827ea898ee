#include "rkbs/network/dual.hpp"

namespace rkbs {
namespace {

// The target size of a parallel task, in multiply-adds. It amortises the set-up of a Pass.
constexpr Index kPairingTask = 1 << 20;
// Small atoms are processed in groups of up to kGroup atoms and kGroupParameters parameters in all.
// Loading a tile costs more than a small atom's arithmetic on it, so a group shares each load.
constexpr Index kGroup = 8, kGroupParameters = 256;

// Returns the pairing <C, N> of the dual with the network's outputs. The pairing is linear in the
// output layer, so it equals the inner product of that layer's parameters with their gradient.
double pairing(const Space& space, const Vector& theta, const Vector& gradient) {
  const int size = space.layers.back().size();
  return theta.tail(size).dot(gradient.tail(size));
}

}  // namespace

// Calls use(i, theta, square, gradient) for each row i of `thetas`. `square` is the squared norm at
// which the weight rho is evaluated, and `gradient` is the gradient of <C, N>. Both `theta` and
// `gradient` are in the inner order. Without AllLayers, only the output layer's part of the
// gradient is filled.
template <bool AllLayers, class Use>
void DualFunction::for_each_pairing(const MatrixView& thetas, Control& control,
                                    bool stop_at_deadline, Use use) const {
  space_.check_thetas(thetas);
  const int size = space_.parameters(), first = AllLayers ? 0 : space_.layers.back().offset;
  const Index group = std::max(row_group(space_, x_, thetas.rows(), control.threads()),
                               std::min(kGroupParameters / size, kGroup));
  const Index grain = group * grain_for(group * x_.count() * RowPass::kRows * size, kPairingTask);
  control.for_ranges(thetas.rows(), grain, [&](Index begin, Index end) {
    if (stop_at_deadline && control.expired()) return;
    RowPass pass(space_, group);
    Matrix inner(group, size);
    std::vector<RowPass::V> sums(group * size);
    Vector squares(group), theta(size), gradient(size);
    for (Index i = begin; i < end; i += group) {
      const Index count = std::min(group, end - i);
      for (Index k = 0; k < count; ++k) {
        squares[k] = space_.to_inner(thetas.row(i + k).data(), inner.row(k).data());
        prefetch_next(thetas, i + k);
      }
      if constexpr (AllLayers) {
        pass.differentiate(inner.data(), count, x_, c_, 0, x_.count(), sums.data(), control);
      } else {
        for (Index k = 0; k < count; ++k)
          std::fill_n(&sums[k * size + first], size - first, RowPass::V{});
        for (Index tile = 0; tile < x_.count(); ++tile) {
          if (pass.out_of_time(control) && stop_at_deadline) return;
          pass.correlate(inner.data(), count, x_, c_, tile, sums.data());
        }
      }
      for (Index k = 0; k < count; ++k) {
        for (int p = first; p < size; ++p) gradient[p] = sum_lanes(sums[k * size + p]);
        theta = inner.row(k);
        use(i + k, theta, squares[k], gradient);
      }
    }
  });
}

Vector DualFunction::operator()(const MatrixView& thetas, Control& control) const {
  Vector values(thetas.rows());
  const auto use = [&](Index i, Vector& theta, double square, Vector& gradient) {
    const double rho = space_.weight->value(square);
    values[i] = rho > 0 ? rho * pairing(space_, theta, gradient) : 0;
  };
  for_each_pairing<false>(thetas, control, false, use);
  return values;
}

Vector DualFunction::differentiate(const MatrixView& thetas, Eigen::Ref<Matrix> gradients,
                                   Control& control) const {
  require(gradients.rows() == thetas.rows() && gradients.cols() == thetas.cols(),
          "gradients needs the shape of thetas");
  Vector values(thetas.rows());
  const auto use = [&](Index i, Vector& theta, double square, Vector& gradient) {
    const double rho = space_.weight->value(square);
    if (rho == 0) gradient.setZero();
    values[i] = rho * pairing(space_, theta, gradient);
    if (space_.has_scales) theta.array() /= space_.parameter_scales.array().square();
    gradient = rho * gradient + 2 * values[i] * space_.weight->log_slope(square) * theta;
    space_.to_outer(gradient.data(), gradients.row(i).data());
    prefetch_next(gradients, i);
  };
  for_each_pairing<true>(thetas, control, false, use);
  require(!control.expired(), "the gradients were cut short by a deadline");
  return values;
}

Vector DualFunction::align(Eigen::Ref<Matrix> thetas, Control& control,
                           bool stop_at_deadline) const {
  Vector values = Vector::Zero(thetas.rows());
  const auto use = [&](Index i, Vector&, double, Vector& gradient) {
    values[i] = space_.align(thetas.row(i), gradient.tail(space_.layers.back().size()));
  };
  for_each_pairing<false>(thetas, control, stop_at_deadline, use);
  return values;
}

}  // namespace rkbs
