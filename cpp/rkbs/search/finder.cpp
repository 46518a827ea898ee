#include "rkbs/search/finder.hpp"

#include "rkbs/search/evidence.hpp"

namespace rkbs {
namespace {

using namespace search;

// About the root sum of squares of the terms of g near a peak, one for each row.
double term_size(const Terrain& terrain, const Matrix& C) {
  return terrain.atom_size * C.reshaped().stableNorm();
}

// Running sums of |C|^1.5 by row: the narrowest peaks are at the rows of large |C|.
Vector emphasis(const Matrix& C) {
  Eigen::ArrayXd sizes = C.cwiseAbs().rowwise().sum();
  if (sizes.maxCoeff() > 0) sizes /= sizes.maxCoeff();
  Vector sums = sizes * sizes.sqrt();
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  return sums;
}

Matrix stacked(Matrix top, Matrix bottom) {
  Points all = Points::at(std::move(top));
  all.append(Points::at(std::move(bottom)));
  return all.thetas;
}

// The steps of a search on one dual function.
class Search {
 public:
  Search(const Terrain& terrain, const Sampler& sampler, const Matrix& C, double height,
         Control& control)
      : terrain_(terrain),
        sampler_(sampler),
        climber_(terrain, C),
        emphasis_(emphasis(C)),
        error_(kTermError * term_size(terrain, C) / height + kHeightError),
        control_(control) {}

  Points rough(const Matrix& parents, Index starts, std::uint64_t key) const {
    const Points points = draw({emphasis_, parents, 1}, key, 0, starts);
    return distinct(climb(points, kRough, kRoughRounding, kRoughAccuracy, kRoughAccuracy), kNewPeak,
                    starts);
  }

  // The heat, in which each batch is culled, and the semifinal.
  Points explore(const Matrix& parents, const Task& task) const {
    Points points = task.sieved
                        ? sieve(task)
                        : draw({emphasis_, parents, kBatch}, task.key, task.first, task.count);
    points = climb(points, kHeat, task.rounding, kHeatAccuracy, kHeatError);
    Points survivors = points.slice(0, 0);
    for (Index first = 0; first < task.count; first += kBatch) {
      survivors.append(points.slice(first, kBatch).sorted().slice(0, kSurvivors));
    }
    return climb(survivors, kSemifinal, task.rounding / kSharpening, kHeatAccuracy, kHeatError);
  }

  // Takes the best distinct candidates, and all the revisits, to the top.
  Points finish(const Points& candidates, const Matrix& revisits,
                const SearchBudget& budget) const {
    const double accuracy = budget.accuracy;
    Points points = distinct(candidates, kSamePeak, budget.finalists);
    points.append(climber_.aligned(Points::at(revisits), control_));
    points = climb(points, kFinal, 0, accuracy, accuracy).sorted();
    const Index top = std::max(kLeastPolished, budget.finalists / kPolishedShare);
    Points peaks = polish(points.slice(0, top), accuracy);
    peaks.append(points.slice(top, points.size()));
    return distinct(peaks, std::clamp(accuracy, kFinestPeak, kSamePeak), peaks.size());
  }

  // `parents`, and the frontier's best repeated until they outweigh those.
  Matrix with_frontier(const Matrix& parents, const std::vector<Points>& frontier) const {
    Points recent = Points::at(parents.topRows(0));
    for (const Points& generation : frontier) recent.append(generation);
    const Matrix best = distinct(recent, kOtherFamily, kFrontierSize).thetas;
    if (best.rows() == 0) return parents;
    return stacked(parents,
                   best.replicate(ceil_div(kFrontierWeight * parents.rows(), best.rows()), 1));
  }

  // Adds the highest peaks that differ from all that were `seen`, and forgets the oldest.
  void advance(std::vector<Points>& frontier, const Points& peaks, Matrix seen) const {
    for (const Points& generation : frontier) seen = stacked(seen, generation.thetas);
    const Matrix all = stacked(seen, peaks.thetas);
    const Indices leader = leaders(terrain_.space, terrain_.X, all, kNewPeak, all.rows(), control_);
    std::vector<Index> novel;
    for (Index i = 0; i < peaks.size() && std::ssize(novel) < 2 * kFrontierSize; ++i) {
      if (leader[seen.rows() + i] == seen.rows() + i) novel.push_back(i);
    }
    if (!novel.empty()) frontier.push_back(peaks.take(novel));
    if (std::ssize(frontier) > kFrontierGenerations) frontier.erase(frontier.begin());
  }

  // The highest `count` points that differ on the data, with their neighbours' hits.
  Points distinct(const Points& unsorted, double radius, Index count) const {
    Points points = unsorted.sorted();
    if (control_.expired()) return points.slice(0, std::min(count, kSurvivors));
    const Indices leader =
        leaders(terrain_.space, terrain_.X, points.thetas, radius, count, control_);
    std::vector<Index> kept;
    for (Index i = 0; i < points.size(); ++i) {
      if (leader[i] == i) kept.push_back(i);
      if (leader[i] != i && leader[i] >= 0) points.hits[leader[i]] += points.hits[i];
    }
    return points.take(kept);
  }

 private:
  Points draw(const Origins& origins, std::uint64_t key, Index first, Index count) const {
    return climber_.aligned(Points::at(sampler_(origins, key, first, count, control_)), control_);
  }

  Points sieve(const Task& task) const {
    Points steepest = Points::at(Matrix(task.count, terrain_.space.parameters()));
    control_.for_each(task.count, [&](Index i) {
      Control serial(1);
      const Matrix points = sampler_({.sparse = true}, task.key, (task.first + i) * kSieve,
                                     control_.expired() ? 1 : kSieve, serial);
      Index best = 0;
      climber_.steepness(points, serial).maxCoeff(&best);
      steepest.thetas.row(i) = points.row(best);
    });
    return climber_.aligned(steepest, control_);
  }

  int evaluations(const Stage& stage) const {
    const int size = std::min(terrain_.space.parameters(), kCountedParameters);
    return stage.evaluations + static_cast<int>(stage.per_parameter * size);
  }

  bool single(double accuracy) const { return error_ < kErrorShare * accuracy; }

  Points climb(const Points& points, const Stage& stage, double rounding, double accuracy,
               double error) const {
    const double tolerance = kRestingGain * accuracy;
    return climber_(points, {evaluations(stage), rounding, stage.reach, tolerance, single(error)},
                    control_);
  }

  Points polish(const Points& points, double accuracy) const {
    const int digits = static_cast<int>(std::lround(-std::log10(accuracy)));
    const Climb climb{digits * evaluations(kPolish), 0, kPolish.reach, kPolishedGain * accuracy,
                      single(accuracy / digits)};
    return climber_(points, climb, control_);
  }

  const Terrain& terrain_;
  const Sampler& sampler_;
  Climber climber_;
  Vector emphasis_;
  double error_;  // of g in single precision, relative to the height
  Control& control_;
};

// Divides the starts among the roundings. If they are too few for all, `turn` says which are first.
std::vector<Task> tasks_for(Index starts, bool mutating, int turn, Index most, double jaggedness,
                            std::uint64_t key) {
  constexpr Index kinds = std::ssize(kRoundings);
  const Index unit = mutating ? 2 * kBatch : 1, share = unit * ceil_div(starts, unit * kinds);
  std::vector<Task> tasks;
  for (Index begin = 0; begin < starts; begin += share) {
    const double rounding = kRoundings[(turn + begin / share) % kinds] / std::sqrt(jaggedness);
    const Index end = std::min(starts, begin + share);
    for (Index at = begin; at < end; at += most) {
      tasks.push_back({key, at, std::min(most, end - at), rounding});
    }
  }
  return tasks;
}

// Whether an atom has units that a mutation could recombine.
bool has_several_units(const Space& space) {
  return std::any_of(space.layers.begin(), space.layers.end() - 1,
                     [](const Layer& layer) { return layer.out > 1; });
}

// How many sparse points to sieve. Their cost does not grow with the size of an atom.
Index sieve_size(const Terrain& terrain) {
  const Index inputs = terrain.space.inputs(), pairs = inputs * inputs;
  if (inputs <= kUnsievedInputs || terrain.space.depth() == 1) return 0;
  const Index points =
      std::min({kSievedForEachPair * pairs, kSievedForEachRow * terrain.X.rows(), kMostSieved});
  return points * (inputs + 1) / terrain.space.layers.back().offset;
}

}  // namespace

Findings PeakFinder::find(const Matrix& C, const Known& known, const SearchBudget& budget,
                          const std::optional<Persistence>& persistence, std::uint64_t key,
                          Control& control, const Scatter& scatter) const {
  const Search search(terrain_, sampler_, C, budget.height, control);
  if (budget.rough) return {search.rough(known.parents, budget.starts, key), {}, {budget.starts}};

  const Index size = terrain_.space.parameters(), fitting = kTaskParameters / (size * kBatch);
  const Index most =
      kBatch * std::clamp<Index>(fitting, 1, scatter ? kRemoteBatches : kLocalBatches);
  const bool breeding = known.parents.rows() > 0 && has_several_units(terrain_.space);
  const double jagged = jaggedness(C, budget.height);
  Findings found{Points::at(Matrix(0, size)), known.frontier, {budget.starts}};
  Matrix parents = known.parents;
  int generation = 0;

  const auto breed = [&](Index starts, const Matrix& revisits, bool sieved) {
    const int turn = budget.turn + generation;
    const Matrix stock = breeding ? search.with_frontier(parents, found.frontier) : parents;
    auto tasks =
        tasks_for(starts, stock.rows() > 0, turn, most, jagged, Random(key, generation++).bits());
    for (Task& task : tasks) task.sieved = sieved;
    Points candidates = Points::at(Matrix(0, size));
    if (scatter) {
      for (const Points& part : scatter(stock, tasks)) candidates.append(part);
    } else {
      for (const Task& task : tasks) {
        if (!control.expired()) candidates.append(search.explore(stock, task));
      }
    }
    const Points peaks = search.finish(candidates, revisits, budget);
    if (breeding) search.advance(found.frontier, peaks, stacked(parents, revisits));
    parents = stacked(parents, peaks.slice(0, kHeirs).thetas);
    found.peaks.append(peaks);
    return peaks;
  };
  const Matrix none(0, size);
  if (!persistence) {
    breed(budget.starts, known.revisits, false);
    return found;
  }

  // What is likeliest to raise the alarm, for its cost, comes first.
  Witness witness(terrain_, *persistence, budget.height, known.revisits, control);
  const auto goes_on = [&] { return !witness.alarmed() && !control.expired(); };
  witness.observe(breed(budget.starts, none, false), budget.starts);
  const bool risen = goes_on() && breed(0, known.revisits, false).highest() > persistence->alarm;
  while (!risen && goes_on() && !witness.satisfied()) {
    witness.observe(breed(budget.starts, none, false), budget.starts);
  }
  found.evidence = witness.evidence();
  if (const Index starts = sieve_size(terrain_) / kSieve; starts > 0 && !risen && goes_on()) {
    breed(starts, none, true);
    found.evidence.starts += starts;
    found.evidence.sieved = starts * kSieve;
  }
  found.peaks = search.distinct(found.peaks, kFinestPeak, found.peaks.size());
  return found;
}

Points PeakFinder::explore(const Matrix& C, double height, const Matrix& parents, const Task& task,
                           Control& control) const {
  return Search(terrain_, sampler_, C, height, control).explore(parents, task);
}

double PeakFinder::jaggedness(const Matrix& C, double height) const {
  const double ratio = term_size(terrain_, C) / (kMildCancellation * height);
  return terrain_.space.rectified() && ratio > 1 ? std::min(ratio, kMostJaggedness) : 1;
}

}  // namespace rkbs
