// Throughput of the kernel and the search, against the machine's measured FMA peak.
//
// Only the network's multiply-adds count as work, two operations each. Going forwards there is one
// for every weight. A gradient adds one for every weight, and another for those after layer one.
#include <chrono>
#include <cstdio>

#include "rkbs/base/team.hpp"
#include "rkbs/network/kernel.hpp"
#include "rkbs/search/finder.hpp"

namespace {

using namespace rkbs;

constexpr int kInputs = 8, kRows = 1024, kThetas = 4096;
constexpr int kStarts = 1024, kEvaluations = 24;  // few enough that no start comes to rest

// The shortest of many runs, as the machine may be shared.
template <class Run>
double seconds(Run run) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::milliseconds(400);
  std::chrono::duration<double> best = std::chrono::hours(1);
  do {
    const auto start = Clock::now();
    run();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  } while (Clock::now() < deadline);
  return best.count();
}

// Operations per second in double precision, from independent chains of multiply-adds.
double fma_peak(int threads) {
  constexpr int kChains = 12, kSteps = 1 << 21;
  Control control(threads);
  std::vector<double> totals(threads, 1.0);
  const double time = seconds([&] {
    control.for_each(threads, [&](Index thread) {
      Pack<double> chains[kChains], total{};
      for (int i = 0; i < kChains; ++i) chains[i] = splat<Pack<double>>(totals[thread] + i);
      for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
        for (auto& chain : chains) chain = chain * 0.999 + 0.001;
      }
      for (const auto& chain : chains) total += chain;
      totals[thread] = sum_lanes(total);
    });
  });
  return 2.0 * threads * kChains * kSteps * kLanes<double> / time;
}

void report(const char* label, const std::vector<int>& widths, const char* activation, int threads,
            double peak) {
  const Space space(kInputs, widths, 1, activation_named(activation, 0),
                    std::make_shared<Gaussian>(1));
  Control control(threads);
  const Matrix X = Matrix::Random(kRows, kInputs), C = Matrix::Random(kRows, 1);
  const Matrix thetas = Sampler(space, X)({}, 0, 0, kThetas, control);
  Matrix values(kThetas, kRows), scratch = thetas;
  const RowPass::Tiles tiles(X);
  const DualFunction g(space, tiles, C);
  const Terrain terrain(space, X);
  const Climber climber(terrain, C);
  const Points starts = climber.aligned(Points::at(thetas.topRows(kStarts)), control);
  const PeakFinder finder(space, X);

  double forward = 0;
  for (const Layer& layer : space.layers) forward += 2.0 * layer.in * layer.out * kRows;
  // The value comes from the output layer's gradient, so that layer is not evaluated forwards.
  const double both = 3 * forward - 2.0 * (kInputs * widths[0] + widths.back()) * kRows;
  const auto climb = [&](double rounding) {
    return seconds([&] { climber(starts, {kEvaluations, rounding, 0.2, 0, true}, control); });
  };
  const double climbed = both * kStarts * kEvaluations;
  const double rates[] = {
      forward * kThetas / seconds([&] { kernel(space, X, thetas, values, control); }),
      both * kThetas / seconds([&] { g.differentiate(thetas, scratch, control); }),
      climbed / climb(0), climbed / climb(0.05)};
  std::printf("| %s %s | %d |", label, activation, threads);
  for (int i = 0; i < 4; ++i) {
    std::printf(" %.0f (%.0f%%) |", rates[i] / 1e9, 100 * rates[i] / (i < 2 ? peak : 2 * peak));
  }
  const SearchBudget budget{kStarts, kStarts / 10, starts.highest(), 1e-3};
  std::printf(" %.0f |\n", kStarts / seconds([&] { finder.find(C, {}, budget, {}, 0, control); }));
}

}  // namespace

int main(int count, char** arguments) {
  const int threads = count > 1 ? std::atoi(arguments[1]) : available_threads();
  const double peak = fma_peak(threads);
  std::printf("FMA peak in double precision: %.0f GFLOP/s on %d threads.\n", peak / 1e9, threads);
  std::printf(
      "GFLOP/s and share of the peak; a climb runs in single precision, at twice the peak.\n\n"
      "| atom | threads | kernel | g and gradient | climb | climb, rounded kinks | "
      "whole search, starts/s |\n|---|---|---|---|---|---|---|\n");
  report("(1,)", {1}, "relu", threads, peak);
  for (const char* activation : {"relu", "tanh"}) {
    report("(4, 1)", {4, 1}, activation, threads, peak);
    report("(4, 4)", {4, 4}, activation, threads, peak);
    report("(16, 16)", {16, 16}, activation, threads, peak);
  }
}
