#include "rkbs/search/finder.hpp"

#include "rkbs/base/require.hpp"
#include "rkbs/search/evidence.hpp"
#include "rkbs/search/stages.hpp"

namespace rkbs {
namespace {

using namespace search;

// Divides the starts among the smoothing widths in kSmoothings, and cuts each part into tasks of at
// most `most` starts. The widths are used in a cycle that begins at number `turn`, which matters if
// the starts are too few for all of them. A higher jaggedness makes every width narrower.
std::vector<Task> tasks_for(Index starts, bool mutating, int turn, Index most, double jaggedness,
                            std::uint64_t key) {
  constexpr Index kinds = std::ssize(kSmoothings);
  const Index unit = mutating ? 2 * kBatch : 1, share = unit * ceil_div(starts, unit * kinds);
  std::vector<Task> tasks;
  for (Index begin = 0; begin < starts; begin += share) {
    const double smoothing = kSmoothings[(turn + begin / share) % kinds] / std::sqrt(jaggedness);
    const Index end = std::min(starts, begin + share);
    for (Index at = begin; at < end; at += most) {
      tasks.push_back({key, at, std::min(most, end - at), smoothing});
    }
  }
  return tasks;
}

// Whether an atom has units that a mutation could recombine.
bool has_several_units(const Space& space) {
  return std::any_of(space.layers.begin(), space.layers.end() - 1,
                     [](const Layer& layer) { return layer.out > 1; });
}

// Whether there are too many inputs for plain starts to cover their subsets.
bool may_hide_interactions(const Space& space) {
  return space.inputs() > kUnsievedInputs && space.depth() > 1;
}

// Returns the most factors that a screened product may have. Each output is screened separately, so
// the outputs share the budget of products.
int product_order(const Observations& observations) {
  const double products = std::min(kProductsForEachEntry * observations.X().size(), kMostProducts);
  return screened_order(observations.space().inputs(), products / observations.space().outputs());
}

// Runs the product screen on each column of C, and climbs from starts that use the sets of inputs
// that it finds. Returns the starts that survive the screening stage. Records the number of starts
// and the order of the screen in `evidence`.
Points explore_products(const Stages& search, const Observations& observations, const Matrix& C,
                        Random random, Evidence& evidence, Control& control) {
  evidence.product_order = product_order(observations);
  const Index fitting = kTaskParameters / observations.space().parameters();
  Points candidates = Points::at(Matrix(0, observations.space().parameters()));
  for (const auto c : C.colwise()) {
    Index share = std::min(kStartsForBestSet / C.cols(), fitting);
    for (const InputSet& inputs :
         correlated_products(observations.X(), observations.moments().centre, c,
                             evidence.product_order, ceil_div(kScreenedSets, C.cols()), control)) {
      const Index starts = std::max(share, kLeastStartsForSet);
      candidates.append(search.explore_inputs(inputs, random.bits(), starts));
      evidence.starts += starts;
      share /= 2;
    }
  }
  if (control.expired()) evidence.product_order = 0;
  return candidates;
}

// Returns the number of sparse points to sieve. The number is inversely proportional to an atom's
// hidden parameters, so that the sieve's cost does not grow with the size of an atom.
Index sieve_size(const Observations& observations) {
  const Index inputs = observations.space().inputs(), pairs = inputs * inputs;
  const Index points = std::min(
      {kSievedForEachPair * pairs, kSievedForEachRow * observations.X().rows(), kMostSieved});
  return points * (inputs + 1) / observations.space().layers.back().offset;
}

}  // namespace

Findings PeakFinder::find(const Matrix& C, const Known& known, const SearchBudget& budget,
                          const std::optional<Persistence>& persistence, std::uint64_t key,
                          Control& control, const Scatter& scatter) const {
  require(C.rows() == observations_.X().rows() && C.cols() == observations_.space().outputs() &&
              C.allFinite(),
          "C needs a finite entry for each row of X and output");
  require(budget.starts >= 0 && budget.finalists >= 0 && budget.accuracy > 0,
          "a search needs counts of 0 or more, and a positive accuracy");
  require(budget.starts > 0 || !persistence, "a persistent search needs starts in each generation");
  observations_.space().check_thetas(known.parents);
  observations_.space().check_thetas(known.revisits);
  const Stages search(observations_, sampler_, C, budget.height, control);
  if (budget.rough) return {search.rough(known.parents, budget.starts, key), {}, {budget.starts}};

  const Index size = observations_.space().parameters(),
              fitting = kTaskParameters / (size * kBatch);
  const Index most =
      kBatch * std::clamp<Index>(fitting, 1, scatter ? kRemoteBatches : kLocalBatches);
  const bool breeding = known.parents.rows() > 0 && has_several_units(observations_.space());
  const double jagged = jaggedness(C, budget.height);
  Findings found{Points::at(Matrix(0, size)), known.frontier, {budget.starts}};
  Matrix parents = known.parents;
  int generation = 0;

  // Runs one generation and returns its peaks. It also updates `found` and the parents.
  const auto breed = [&](Index starts, const Matrix& revisits, bool sieved) {
    const int turn = budget.turn + generation;
    const Matrix ancestors = breeding ? search.with_frontier(parents, found.frontier) : parents;
    Random keys(key, generation++);
    auto tasks = tasks_for(starts, ancestors.rows() > 0, turn, most, jagged, keys.bits());
    for (Task& task : tasks) task.sieved = sieved;
    Points candidates = Points::at(Matrix(0, size));
    if (scatter) {
      for (const Points& part : scatter(ancestors, tasks)) candidates.append(part);
    } else {
      for (const Task& task : tasks) {
        if (!control.expired()) candidates.append(search.explore(ancestors, task));
      }
    }
    const Points peaks = search.finish(candidates, revisits, budget, keys.bits());
    if (breeding && !control.expired())
      search.advance(found.frontier, peaks, stacked(parents, revisits));
    parents = stacked(parents, peaks.slice(0, kNewParents).thetas);
    found.peaks.append(peaks);
    return peaks;
  };
  const Matrix none(0, size);
  if (!persistence) {
    breed(budget.starts, known.revisits, false);
    return found;
  }

  // The steps below are ordered by their chance of finding a peak above the cutoff, relative to
  // their cost: one generation, the revisits, further generations, the product screen, and the
  // sieve.
  StoppingRule stopping(observations_, *persistence, budget.height, known.revisits, control);
  const auto goes_on = [&] { return !stopping.exceeded_cutoff() && !control.expired(); };
  stopping.observe(breed(budget.starts, none, false), budget.starts);
  const bool risen = goes_on() && breed(0, known.revisits, false).highest() > persistence->cutoff;
  while (!risen && goes_on() && !stopping.satisfied()) {
    stopping.observe(breed(budget.starts, none, false), budget.starts);
  }
  found.evidence = stopping.evidence();
  if (may_hide_interactions(observations_.space()) && !risen && goes_on()) {
    Random keys(key, generation++);
    const std::uint64_t finishing = keys.bits();
    const Points candidates =
        explore_products(search, observations_, C, keys, found.evidence, control);
    found.peaks.append(search.finish(candidates, none, budget, finishing));
    const Index starts = sieve_size(observations_) / kSieve;
    if (starts > 0 && found.peaks.highest() <= persistence->cutoff && goes_on()) {
      breed(starts, none, true);
      found.evidence.starts += starts;
      found.evidence.sieved = starts * kSieve;
    }
  }
  found.peaks = search.distinct(found.peaks, kFinestPeak, found.peaks.size());
  return found;
}

Points PeakFinder::explore(const Matrix& C, double height, const Matrix& parents, const Task& task,
                           Control& control) const {
  return Stages(observations_, sampler_, C, height, control).explore(parents, task);
}

double PeakFinder::jaggedness(const Matrix& C, double height) const {
  const Space& space = observations_.space();
  if (space.depth() == 1) return 1;
  const double cancellation = term_size(observations_, C) / (kMildCancellation * height);
  const double spread =
      space.layer_radius() * gain_range(space, space.layers[0], observations_.moments()).greatest;
  const double ratio = space.rectified() ? cancellation : spread / kSlopingSpread;
  return ratio > 1 ? std::min(ratio, kMostJaggedness) : 1;
}

}  // namespace rkbs
