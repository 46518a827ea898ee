#include "rkbs/network/kernel.hpp"

#include <utility>

#include "rkbs/network/pass.hpp"

namespace rkbs {
namespace {

using V = RowPass::V;

// Rows are taken this many bytes at a time, so that they stay in cache for a range of thetas.
constexpr Index kChunkBytes = 1 << 18;
constexpr Index kAhead = 512, kTaskCost = 1 << 22, kRows = RowPass::kRows;

// Starts to fetch what follows row i, which the work on that row gives time to arrive.
void prefetch_next(const MatrixView& rows, Index i) {
  for (Index at = 0; at < rows.cols() + 8; at += 8)
    __builtin_prefetch(rows.row(i).data() + rows.cols() + at);
}

// Calls use(i, theta, |theta|^2, gradient of <C, N>) for every theta, in the inner order. Without
// AllLayers, only the output layer's part of the gradient is filled.
template <bool AllLayers, class Use>
void for_each_pairing(const Space& space, const MatrixView& X, const MatrixView& C,
                      const MatrixView& thetas, Control& control, Use use) {
  const RowPass::Tiles x(X), c(C);
  const int size = space.parameters(), first = AllLayers ? 0 : space.layers.back().offset;
  const Index grain = grain_for(x.count() * kRows * size, kTaskCost / 4);
  control.for_ranges(thetas.rows(), grain, [&](Index begin, Index end) {
    RowPass pass(space);
    Vector theta(size), gradient(size);
    std::vector<V> sums(size);
    for (Index i = begin; i < end; ++i) {
      const double square = space.to_inner(thetas.row(i).data(), theta.data());
      prefetch_next(thetas, i);
      for (Index tile = 0; tile < x.count(); ++tile) {
        if (tile % 16 == 15) control.checkpoint();
        pass.forward<AllLayers>(theta.data(), x[tile]);
        if constexpr (AllLayers) {
          pass.pull_back(theta.data(), x[tile], c[tile], sums.data());
        } else {
          pass.correlate(x[tile], c[tile], sums.data());
        }
      }
      for (int p = first; p < size; ++p) gradient[p] = sum_lanes(std::exchange(sums[p], V{}));
      use(i, theta, square, gradient);
    }
  });
}

// <C, N> is linear in the output layer, so its gradient there gives its value.
double pairing(const Space& space, const Vector& theta, const Vector& gradient) {
  const int size = space.layers.back().size();
  return theta.tail(size).dot(gradient.tail(size));
}

void write_tile(const V* tile, Index rows, Index outputs, double* out) {
  const auto* values = reinterpret_cast<const double*>(tile);
  for (Index k = 0; k < outputs; ++k) {
    for (Index j = 0; j < rows; ++j) out[j * outputs + k] = values[k * kRows + j];
  }
}

}  // namespace

void kernel(const Space& space, const MatrixView& X, const MatrixView& thetas,
            Eigen::Ref<Matrix> out, Control& control) {
  const RowPass::Tiles x(X);
  const Index size = space.parameters(), t = space.outputs();
  const Index chunk = std::min(x.count(), ceil_div(kChunkBytes, 8 * kRows * (X.cols() + 1)));
  const Index chunks = ceil_div(x.count(), chunk);
  const Index grain = grain_for(chunk * kRows * (size + 16), kTaskCost);
  control.for_each(ceil_div(thetas.rows(), grain) * chunks, [&](Index task) {
    const Index first = task / chunks * grain, first_tile = task % chunks * chunk;
    RowPass pass(space);
    Vector theta(size);
    std::vector<V> buffer(t * RowPass::kTile);
    for (Index i = first; i < std::min(first + grain, thetas.rows()); ++i) {
      const double rho = space.weight->value(space.to_inner(thetas.row(i).data(), theta.data()));
      theta.tail(space.layers.back().size()) *= rho;
      if (rho == 0) theta.setZero();  // the network itself might overflow
      prefetch_next(thetas, i);
      for (Index tile = first_tile; tile < std::min(first_tile + chunk, x.count()); ++tile) {
        const Index rows = std::min(kRows, X.rows() - tile * kRows);
        double* target = &out(i, tile * kRows * t);
        const bool direct = t == 1 && rows == kRows;
        double* sink = direct ? target : reinterpret_cast<double*>(buffer.data());
        pass.forward<false>(theta.data(), x[tile]);
        pass.output(theta.data(), x[tile], [sink, target](long k, long r, V value) {
          // Stores retire in order: one that missed the cache would hold up the scratch work.
          __builtin_prefetch(target + kAhead + k * kRows + r * kLanes<double>, 1);
          std::memcpy(sink + k * kRows + r * kLanes<double>, &value, sizeof value);
        });
        if (!direct) write_tile(buffer.data(), rows, t, target);
      }
    }
  });
}

Vector dual_values(const Space& space, const MatrixView& X, const MatrixView& C,
                   const MatrixView& thetas, Control& control) {
  Vector values(thetas.rows());
  for_each_pairing<false>(space, X, C, thetas, control,
                          [&](Index i, Vector& theta, double square, Vector& gradient) {
                            const double rho = space.weight->value(square);
                            values[i] = rho > 0 ? rho * pairing(space, theta, gradient) : 0;
                          });
  return values;
}

Vector dual_gradients(const Space& space, const MatrixView& X, const MatrixView& C,
                      const MatrixView& thetas, Eigen::Ref<Matrix> gradients, Control& control) {
  Vector values(thetas.rows());
  for_each_pairing<true>(
      space, X, C, thetas, control, [&](Index i, Vector& theta, double square, Vector& gradient) {
        const double rho = space.weight->value(square);
        if (rho == 0) gradient.setZero();
        values[i] = rho * pairing(space, theta, gradient);
        gradient = rho * gradient + 2 * values[i] * space.weight->log_slope(square) * theta;
        space.to_outer(gradient.data(), gradients.row(i).data());
        prefetch_next(gradients, i);
      });
  return values;
}

Vector align_outputs(const Space& space, const MatrixView& X, const MatrixView& C,
                     Eigen::Ref<Matrix> thetas, Control& control) {
  const Layer& last = space.layers.back();
  Vector values(thetas.rows());
  for_each_pairing<false>(
      space, X, C, thetas, control, [&](Index i, Vector& theta, double, Vector& gradient) {
        const double hidden = theta.head(last.offset).squaredNorm();
        const double length = gradient.tail(last.size()).stableNorm();
        values[i] = length * std::exp(space.weight->log_profile(hidden));
        if (length == 0) return;
        theta.tail(last.size()) =
            gradient.tail(last.size()) / length * std::sqrt(space.weight->best_output(hidden));
        space.to_outer(theta.data(), thetas.row(i).data());
      });
  return values;
}

}  // namespace rkbs
