#include "rkbs/network/kernel.hpp"

#include <cstring>

#include "rkbs/base/require.hpp"
#include "rkbs/network/pass.hpp"

namespace rkbs {
namespace {

using V = RowPass::V;

constexpr Index kRows = RowPass::kRows;
constexpr Index kChunkBytes = 1 << 18;  // of rows at a time, which stay in cache for many thetas
constexpr Index kAhead = 512;           // entries of the result that are fetched before their turn
constexpr Index kRowOverhead = 16;      // the cost of storing a value, in multiply-adds
constexpr Index kKernelTask =
    1 << 22;  // multiply-adds: long runs of the result suit the prefetcher

void write_tile(const V* tile, Index rows, Index outputs, double* out) {
  const auto* values = reinterpret_cast<const double*>(tile);
  for (Index k = 0; k < outputs; ++k) {
    for (Index j = 0; j < rows; ++j) out[j * outputs + k] = values[k * kRows + j];
  }
}

}  // namespace

void kernel(const Space& space, const MatrixView& X, const MatrixView& thetas,
            Eigen::Ref<Matrix> out, Control& control) {
  space.check_inputs(X);
  space.check_thetas(thetas);
  require(out.rows() == thetas.rows() && out.cols() == X.rows() * space.outputs(),
          "out needs a row for each theta, and a column for each row of X and output");
  const RowPass::Tiles x(X);
  const Index size = space.parameters(), t = space.outputs();
  const Index chunk =
      std::min(x.count(), ceil_div(kChunkBytes, sizeof(double) * kRows * (X.cols() + 1)));
  const Index chunks = ceil_div(x.count(), chunk);
  const Index grain = grain_for(chunk * kRows * (size + kRowOverhead), kKernelTask);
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

}  // namespace rkbs
