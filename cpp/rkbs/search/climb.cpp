#include "rkbs/search/climb.hpp"

#include "rkbs/network/kernel.hpp"
#include "rkbs/network/packs.hpp"
#include "rkbs/search/ascent.hpp"
#include "rkbs/search/curvature.hpp"

namespace rkbs {
namespace {

constexpr int kDenseParameters = 100;

// log g and its gradient for a pack of atoms: minus infinity where g is not positive.
template <class Real>
class LogDual {
 public:
  using V = Pack<Real>;

  LogDual(const Space& space, const AtomTiles<Real>& x, const AtomTiles<Real>& c, Control& control)
      : space_(space), x_(x), c_(c), control_(control), pass_(space) {}

  V operator()(const V* theta, V* gradient) {
    const int size = space_.parameters();
    pair_pack<Real>(space_, pass_, x_, c_, 0, x_.count(), theta, gradient, control_);
    const V paired = paired_value(space_, theta, gradient), square = dot(theta, theta, size);
    const auto usable = (paired > Real(1e-30)) & (paired + square < Real(1e30));
    V value = splat<V>(-std::numeric_limits<Real>::infinity()), pull{};
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
      if (!usable[lane]) continue;
      value[lane] = std::log(paired[lane]) + Real(space_.weight->log_value(square[lane]));
      pull[lane] = Real(2 * space_.weight->log_slope(square[lane]));
    }
    const V inverse = 1 / paired;
    for (int p = 0; p < size; ++p) {
      gradient[p] = usable ? inverse * gradient[p] + pull * theta[p] : V{};
    }
    return value;
  }

 private:
  const Space& space_;
  const AtomTiles<Real>&x_, &c_;
  Control& control_;
  AtomPass<Real> pass_;
};

template <class Real>
void climb_packs(const Space& space, const Matrix& X, const Matrix& C, Eigen::Ref<Matrix> thetas,
                 const Climb& settings, Control& control) {
  const AtomTiles<Real> x(X), c(C);
  const int size = space.parameters();
  const double reach = settings.reach * std::sqrt(space.weight->best_output(0));
  const auto stop = [&] { return control.expired(); };
  control.for_ranges(thetas.rows(), kLanes<Real>, [&](Index begin, Index end) {
    if (stop()) return;
    auto rows = thetas.middleRows(begin, end - begin);
    auto pack = pack_atoms<Real>(space, rows);
    const LogDual<Real> objective(space, x, c, control);
    if (size <= kDenseParameters) {
      ascend<DenseCurvature>(objective, pack.data(), size, settings.evaluations, reach,
                             settings.tolerance, stop);
    } else {
      ascend<LimitedCurvature>(objective, pack.data(), size, settings.evaluations, reach,
                               settings.tolerance, stop);
    }
    unpack_atoms(space, pack.data(), rows);
  });
}

}  // namespace

Vector climb(const Space& space, const Matrix& X, const Matrix& C, Eigen::Ref<Matrix> thetas,
             const Climb& settings, Control& control) {
  const double largest = C.cwiseAbs().maxCoeff();
  if (largest > 0 && space.depth() > 1) {
    const Space rounded = space.rounded(settings.rounding);
    const Matrix unit = C / largest;
    align_outputs(rounded, X, unit, thetas, control);
    (settings.single ? climb_packs<float> : climb_packs<double>)(rounded, X, unit, thetas, settings,
                                                                 control);
  }
  return align_outputs(space, X, C, thetas, control);
}

}  // namespace rkbs
