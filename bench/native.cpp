// Throughput of the kernel and the search, against the machine's measured FMA peak.
//
// Only the network's multiply-adds count as work, two operations each. Going forwards there is one
// for every weight. A gradient adds one for every weight, and another for those after layer one.
#include <chrono>
#include <cstdio>

#include "rkbs/network/kernel.hpp"
#include "rkbs/search/climb.hpp"
#include "rkbs/search/sample.hpp"

namespace {

using namespace rkbs;

constexpr int kInputs = 8, kRows = 512, kThetas = 8192, kEvaluations = 12;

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
  const Matrix thetas = sample(space, X, {}, 0, 0, kThetas, control);
  Matrix values(kThetas, kRows), scratch = thetas;

  double forward = 0;
  for (const Layer& layer : space.layers) forward += 2.0 * layer.in * layer.out * kRows * kThetas;
  // The value comes from the output layer's gradient, so that layer is not evaluated forwards.
  const double both = 3 * forward - 2.0 * (kInputs * widths[0] + widths.back()) * kRows * kThetas;
  const Climb climbing{kEvaluations, 0, 0.2, 0, true};
  const double times[] = {
      seconds([&] { kernel(space, X, thetas, values, control); }),
      seconds([&] { dual_gradients(space, X, C, thetas, scratch, control); }),
      seconds([&] { climb(space, X, C, scratch = thetas, climbing, control); }) / kEvaluations};
  const double work[] = {forward, both, both}, peaks[] = {peak, peak, 2 * peak};
  std::printf("| %s %s | %d |", label, activation, threads);
  for (int i = 0; i < 3; ++i) {
    std::printf(" %.0f (%.0f%%) |", work[i] / times[i] / 1e9, 100 * work[i] / times[i] / peaks[i]);
  }
  std::printf("\n");
}

}  // namespace

int main() {
  const int counts[] = {1, available_threads()};
  const double peaks[] = {fma_peak(counts[0]), fma_peak(counts[1])};
  std::printf("FMA peak in double precision: %.0f GFLOP/s on 1 thread, %.0f on %d (%.2f times).\n",
              peaks[0] / 1e9, peaks[1] / 1e9, counts[1], peaks[1] / peaks[0]);
  std::printf(
      "GFLOP/s and share of the peak; the search runs in single precision, at twice the peak.\n\n");
  std::printf(
      "| atom | threads | kernel | value and gradient of g | search |\n|---|---|---|---|---|\n");
  for (int i = 0; i < 2; ++i) {
    report("(1,)", {1}, "relu", counts[i], peaks[i]);
    for (const char* activation : {"relu", "tanh"}) {
      report("(4, 4)", {4, 4}, activation, counts[i], peaks[i]);
      report("(16, 16)", {16, 16}, activation, counts[i], peaks[i]);
    }
  }
}
