// The multi-start search for the peaks of a dual function.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "rkbs/network/observations.hpp"
#include "rkbs/search/points.hpp"
#include "rkbs/search/sample.hpp"

namespace rkbs {

// The number of starts in a batch. The screening ranks a start only against its own batch, so the
// result does not depend on how the batches are divided among tasks.
inline constexpr Index kBatch = 128;

// The results of earlier searches that a new search builds on. Any member may be empty.
struct Known {
  Matrix parents;   // thetas to mutate
  Matrix revisits;  // thetas to climb again
  // The frontier holds, for each of the last few generations, the highest peaks that no earlier
  // generation had seen. They make good parents: a solve has flattened g around the peaks that it
  // knows, but not yet around new ones.
  std::vector<Points> frontier;
};

// The size and the accuracy of one generation of a search. A generation draws starts and climbs
// from them, and its best peaks become parents, which later generations mutate.
struct SearchBudget {
  // The number of starts. If there are parents, half of the starts are fresh and half are
  // mutations.
  Index starts;
  // The number of starts that go on to the finishing stage, and so climb all the way to a peak.
  Index finalists;
  // The approximate value of g at the peaks that matter. A rough search accepts infinity for
  // "unknown".
  double height;
  // The error that is allowed in the peaks' values, as a share of `height`.
  double accuracy;
  // Whether each start gets only one short climb. This suits a caller that needs useful atoms and
  // no bound.
  bool rough = false;
  // The offset into the cycle of smoothing widths (search::kSmoothings). A small search cannot use
  // all the widths, so successive searches pass successive numbers.
  int turn = 0;
};

// The stopping rule of a persistent search, which runs generations until its evidence suffices.
//
// The quiet starts are the starts since the highest peak last rose by more than the share `rise`.
// The search ends at once when it finds a peak above `cutoff`. Otherwise it runs at least two
// generations, and ends when the quiet starts reach `patience`. It ends sooner if it is saturated
// (see Evidence) and the quiet starts reach both `least` and half of all starts.
struct Persistence {
  Index least, patience;
  double rise, cutoff;
};

// The statistics of a persistent search.
//
// A peak is high if it exceeds 99% of the budget's height, and an arrival is a start that ends at a
// high peak. A peak is new if it differs on the data from every revisit and from every high peak of
// an earlier generation. Arrivals are counted over the later half of the generations. The search is
// saturated once few of them are at new peaks.
struct Evidence {
  Index starts = 0;
  Index quiet_starts = 0;  // starts since the highest peak last rose
  Index arrivals = 0;      // At most a few count at each peak in a generation.
  Index new_arrivals = 0;  // arrivals at new peaks
  Index sieved = 0;        // sparse points that the sieve evaluated
  int product_order = 0;   // Every product of up to this many inputs was screened.
};

struct Findings {
  Points peaks;  // distinct on the data, the highest first
  std::vector<Points> frontier;
  Evidence evidence;
};

// A unit of work that is independent of all others: the `count` starts from number `first` on, in
// the random sequence that `key` names. `smoothing` is the smoothing width for their screening.
struct Task {
  std::uint64_t key;
  Index first, count;
  double smoothing;
  bool sieved = false;  // whether each start is the steepest of many sparse points
};

class PeakFinder {
 public:
  // A function that runs tasks elsewhere, such as on an executor. It returns the results of the
  // tasks that finished, in the order of the tasks.
  using Scatter = std::function<std::vector<Points>(const Matrix& parents, std::vector<Task>)>;

  // With a rectifier, the last hidden layer needs only one unit.
  explicit PeakFinder(std::shared_ptr<const Observations> observations)
      : owner_(std::move(observations)),
        observations_(*owner_),
        sampler_(observations_.space(), observations_.X()) {}
  PeakFinder(Space space, Matrix X)
      : PeakFinder(std::make_shared<Observations>(std::move(space), std::move(X))) {}
  PeakFinder(const PeakFinder&) = delete;

  // Returns the peaks of the dual function of C, which has a row for each row of X. The search runs
  // one generation, unless `persistence` is given. The result depends on the random `key`, but not
  // on the number of threads or on `scatter`. If the time ends, the result holds the generations
  // that were complete.
  Findings find(const Matrix& C, const Known& known, const SearchBudget& budget,
                const std::optional<Persistence>& persistence, std::uint64_t key, Control& control,
                const Scatter& scatter = {}) const;

  // Runs one task of `find`, on behalf of a Scatter. Returns the starts that survive the screening,
  // after the refining stage.
  Points explore(const Matrix& C, double height, const Matrix& parents, const Task& task,
                 Control& control) const;

  // Returns a measure of how narrow the peaks of this height are, from 1 (broad) to 4. With a
  // rectifier, the peaks between the kinks get narrower as the terms of g cancel more. With a
  // smooth activation, peaks are narrow when the inputs' spread is so large that the units act as
  // step functions.
  double jaggedness(const Matrix& C, double height) const;

 private:
  std::shared_ptr<const Observations> owner_;
  const Observations& observations_;
  Sampler sampler_;
};

}  // namespace rkbs
