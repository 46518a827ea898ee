// Throughput of the kernel and the search, against the machine's measured FMA peak.
//
// Only the network's multiply-adds count as work, two operations each. Going forwards there is one
// for every weight. A gradient adds one for every weight, and another for those after layer one.
#include <chrono>
#include <cstdio>
#include <map>
#include <sstream>

#include "rkbs/base/team.hpp"
#include "rkbs/network/kernel.hpp"
#include "rkbs/search/climb.hpp"
#include "rkbs/search/finder.hpp"

namespace {

using namespace rkbs;

constexpr char kUsage[] =
    "usage: rkbs_bench [--widths 4,4] [--activation relu] [--inputs 8] [--rows 1024] [--threads "
    "N]\n"
    "                  [--json]\n"
    "Without widths or an activation, it runs a range of them.\n";

struct Options {
  std::vector<std::vector<int>> shapes = {{1}, {4, 1}, {4, 4}, {16, 16}};
  std::vector<std::string> activations = {"relu", "tanh"};
  int inputs = 8, rows = 1024, threads = available_threads();
  bool json = false;
};

constexpr int kThetas = 4096;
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

// Operations per second of the kernel, the gradient and the two climbs, and then starts per second.
std::array<double, 5> measure(const Options& options, const std::vector<int>& widths,
                              const std::string& activation) {
  const int inputs = options.inputs, rows = options.rows;
  const Space space(inputs, widths, 1, activation_named(activation, 0),
                    std::make_shared<Gaussian>(1));
  Control control(options.threads);
  const Matrix X = Matrix::Random(rows, inputs), C = Matrix::Random(rows, 1);
  const Matrix thetas = Sampler(space, X)({}, 0, 0, kThetas, control);
  Matrix values(kThetas, rows), scratch = thetas;
  const RowPass::Tiles tiles(X);
  const DualFunction g(space, tiles, C);
  const Observations observations(space, X);
  const SingleDual single(observations, C);
  Points starts = Points::at(thetas.topRows(kStarts));
  starts.values = single.align(starts.thetas, control);
  const PeakFinder finder(space, X);

  double forward = 0;
  for (const Layer& layer : space.layers) forward += 2.0 * layer.in * layer.out * rows;
  // The value comes from the output layer's gradient, so that layer is not evaluated forwards.
  const double both = 3 * forward - 2.0 * (inputs * widths[0] + widths.back()) * rows;
  const auto climbing = [&](double smoothing) {
    return seconds([&] {
      Matrix points = starts.thetas;
      climb(observations, single, {kEvaluations, smoothing, 0.2, 0}, points, control);
    });
  };
  const double climbed = both * kStarts * kEvaluations;
  const SearchBudget budget{kStarts, kStarts / 10, starts.highest(), 1e-3};
  return {forward * kThetas / seconds([&] { kernel(space, X, thetas, values, control); }),
          both * kThetas / seconds([&] { g.differentiate(thetas, scratch, control); }),
          climbed / climbing(0), climbed / climbing(0.05),
          kStarts / seconds([&] { finder.find(C, {}, budget, {}, 0, control); })};
}

int positive(const std::string& word) {
  constexpr int kMost = 1'000'000;
  int number = 0;
  std::istringstream stream(word);
  if (stream >> number && stream.eof() && number > 0 && number <= kMost) return number;
  throw std::invalid_argument("expected a number from 1 to a million, got '" + word + "'");
}

Options parsed(const std::vector<std::string>& words) {
  Options options;
  const std::map<std::string, int*> numbers = {
      {"--inputs", &options.inputs}, {"--rows", &options.rows}, {"--threads", &options.threads}};
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    const auto value = [&] { return ++at < words.size() ? words[at] : ""; };
    if (word == "--json") {
      options.json = true;
    } else if (word == "--activation") {
      options.activations = {value()};
    } else if (word == "--widths") {
      std::istringstream list(value() + ",");
      options.shapes = {{}};
      for (std::string part; std::getline(list, part, ',');)
        options.shapes[0].push_back(positive(part));
    } else if (numbers.contains(word)) {
      *numbers.at(word) = positive(value());
    } else if (words.size() == 1 && std::isdigit(word[0])) {
      options.threads = positive(word);
    } else {
      throw std::invalid_argument("there is no option '" + word + "'");
    }
  }
  for (const std::string& name : options.activations) activation_named(name, 0);
  return options;
}

void report(const Options& options) {
  const double peak = fma_peak(options.threads) / 1e9;
  std::printf(
      options.json
          ? "{\"peak_gflops\": %.1f, \"threads\": %d, \"inputs\": %d, \"rows\": %d, \"atoms\": ["
          : "The FMA peak is %.1f GFLOP/s on %d threads, and twice that for a climb in single "
            "precision. %d inputs, %d rows.\n\n| atom | kernel | g and gradient | climb | "
            "climb, smoothed kinks | whole search, starts/s |\n|---|---|---|---|---|---|\n",
      peak, options.threads, options.inputs, options.rows);
  const char* separator = "";
  for (const std::string& activation : options.activations) {
    for (const std::vector<int>& widths : options.shapes) {
      std::string shape;
      for (int width : widths) shape += (shape.empty() ? "" : ", ") + std::to_string(width);
      const auto rates = measure(options, widths, activation);
      std::printf(options.json ? "%s\n{\"widths\": [%s], \"activation\": \"%s\"" : "%s| (%s) %s |",
                  separator, shape.c_str(), activation.c_str());
      const char* names[] = {"kernel", "gradient", "climb", "smoothed_climb"};
      for (int i = 0; i < 4; ++i) {
        const double rate = rates[i] / 1e9, share = rate / (i < 2 ? peak : 2 * peak);
        options.json ? std::printf(", \"%s_gflops\": %.2f", names[i], rate)
                     : std::printf(" %.0f (%.0f%%) |", rate, 100 * share);
      }
      std::printf(options.json ? ", \"starts_per_second\": %.0f}" : " %.0f |\n", rates[4]);
      separator = options.json ? "," : "";
    }
  }
  if (options.json) std::printf("]}\n");
}

}  // namespace

int main(int count, char** words) try {
  report(parsed({words + 1, words + count}));
} catch (const std::invalid_argument& error) {
  std::fprintf(stderr, "%s\n%s", error.what(), kUsage);
  return 2;
}
