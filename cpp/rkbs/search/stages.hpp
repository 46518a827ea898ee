// The stages that take one generation of a PeakFinder from starts to distinct peaks.
//
// A full search is a successive halving: screening, refining, finishing and polish. A point is
// called aligned when it has the output layer that maximises g for its hidden layers.
#pragma once

#include "rkbs/search/climber.hpp"
#include "rkbs/search/distinct.hpp"
#include "rkbs/search/finder.hpp"
#include "rkbs/search/settings.hpp"

namespace rkbs::search {

// Returns cumulative weights for drawing rows. A row's weight is its 1-norm in C to the power 1.5,
// because the narrowest peaks have their kinks at the rows of large |C|.
inline Vector emphasis(const Matrix& C) {
  Eigen::ArrayXd sizes = C.cwiseAbs().rowwise().sum();
  if (sizes.maxCoeff() > 0) sizes /= sizes.maxCoeff();
  Vector sums = sizes * sizes.sqrt();
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  return sums;
}

inline Matrix stacked(Matrix top, Matrix bottom) {
  Points all = Points::at(std::move(top));
  all.append(Points::at(std::move(bottom)));
  return all.thetas;
}

// The stages of a search on one dual function.
class Stages {
 public:
  Stages(const Observations& observations, const Sampler& sampler, const Matrix& C, double height,
         Control& control)
      : observations_(observations),
        sampler_(sampler),
        emphasis_(emphasis(C)),
        C_(C),
        height_(height),
        control_(control) {}

  // Runs a whole rough search: draws the starts, climbs once from each, and merges similar results.
  Points rough(const Matrix& parents, Index starts, std::uint64_t key) const {
    Points points = draw({emphasis_, parents, 1}, key, 0, starts);
    double height = height_;
    if (std::isinf(height)) {
      points.values = observations_.dual_function(C_).align(points.thetas, control_, true);
      height = points.highest();
    }
    const Climber climber(observations_, C_, height, kRoughError, key);
    points = climber.aligned(std::move(points), control_);
    points = climb(climber, std::move(points), kRough, kRoughSmoothing, kRoughAccuracy);
    return distinct(climber.exactly_aligned(std::move(points), control_), kNewPeak, starts);
  }

  // Draws the task's starts, and takes them through the screening and the refining. Returns the
  // survivors.
  Points explore(const Matrix& parents, const Task& task) const {
    const Origins origins{emphasis_, parents, kBatch};
    return promising(task.sieved ? sieve(task) : draw(origins, task.key, task.first, task.count),
                     task.smoothing, task.key);
  }

  // Like `explore`, but from starts whose first layer uses only the given inputs.
  Points explore_inputs(const InputSet& inputs, std::uint64_t key, Index starts) const {
    return promising(draw({.sparse = true, .inputs = inputs}, key, 0, starts), kRoughSmoothing,
                     key);
  }

  // Runs the finishing stage on the best distinct candidates and on all the revisits, and polishes
  // the highest. Returns distinct peaks, whose values are computed in double precision on all rows.
  Points finish(const Points& candidates, const Matrix& revisits, const SearchBudget& budget,
                std::uint64_t key) const {
    if (control_.expired()) return candidates.slice(0, 0);
    const double accuracy = budget.accuracy;
    const Climber climber = climber_for(accuracy, key);
    Points points = distinct(candidates, kSamePeak, budget.finalists);
    points.append(climber.aligned(Points::at(revisits), control_));
    points = climb(climber, std::move(points), kFinishing, 0, accuracy);
    points = climber.exactly_aligned(std::move(points), control_).sorted();
    const Index top = std::max(kLeastPolished, budget.finalists / kPolishedShare);
    Points peaks = polish(points.slice(0, top), accuracy, key);
    peaks.append(points.slice(top, points.size()));
    return distinct(peaks, std::clamp(accuracy, kFinestPeak, kSamePeak), peaks.size());
  }

  // Returns `parents` followed by copies of the frontier's best distinct peaks. Parents are drawn
  // uniformly, so the copies make the frontier about kFrontierWeight times as likely as `parents`.
  Matrix with_frontier(const Matrix& parents, const std::vector<Points>& frontier) const {
    Points recent = Points::at(parents.topRows(0));
    for (const Points& generation : frontier) recent.append(generation);
    const Matrix best = distinct(recent, kOtherFamily, kFrontierSize).thetas;
    if (best.rows() == 0) return parents;
    return stacked(parents,
                   best.replicate(ceil_div(kFrontierWeight * parents.rows(), best.rows()), 1));
  }

  // Adds a generation to the frontier: the highest of `peaks` that differ on the data from `seen`
  // and from the frontier itself. A full frontier then drops its oldest generation.
  void advance(std::vector<Points>& frontier, const Points& peaks, Matrix seen) const {
    for (const Points& generation : frontier) seen = stacked(seen, generation.thetas);
    const Matrix all = stacked(seen, peaks.thetas);
    const Indices leader = leaders(observations_, all, kNewPeak, all.rows(), control_);
    std::vector<Index> novel;
    for (Index i = 0; i < peaks.size() && std::ssize(novel) < 2 * kFrontierSize; ++i) {
      if (leader[seen.rows() + i] == seen.rows() + i) novel.push_back(i);
    }
    if (!novel.empty()) frontier.push_back(peaks.take(novel));
    if (std::ssize(frontier) > kFrontierGenerations) frontier.erase(frontier.begin());
  }

  // Returns the highest `count` points that are more than `radius` apart on the data, the highest
  // first. A point that is merged into a higher one passes on its hits.
  Points distinct(const Points& unsorted, double radius, Index count) const {
    Points points = unsorted.sorted();
    if (control_.expired()) return points.slice(0, std::min(count, kSurvivors));
    const Indices leader = leaders(observations_, points.thetas, radius, count, control_);
    std::vector<Index> kept;
    for (Index i = 0; i < points.size(); ++i) {
      if (leader[i] == i) kept.push_back(i);
      if (leader[i] != i && leader[i] >= 0) points.hits[leader[i]] += points.hits[i];
    }
    return points.take(kept);
  }

 private:
  Climber climber_for(double error, std::uint64_t key) const {
    return {observations_, C_, height_, error, key};
  }

  // Runs the screening on all starts, keeps the best of each batch, and runs the refining on these
  // survivors.
  Points promising(Points starts, double smoothing, std::uint64_t key) const {
    const Climber climber = climber_for(kScreeningError, key);
    Points points = climber.aligned(std::move(starts), control_);
    points = climb(climber, std::move(points), kScreening, smoothing, kScreeningAccuracy);
    points = climber.aligned(std::move(points), control_);
    Points survivors = points.slice(0, 0);
    for (Index first = 0; first < points.size(); first += kBatch) {
      survivors.append(points.slice(first, kBatch).sorted().slice(0, kSurvivors));
    }
    points = climb(climber, std::move(survivors), kRefining, smoothing / kSharpening,
                   kScreeningAccuracy);
    return climber.aligned(std::move(points), control_);
  }

  Points draw(const Origins& origins, std::uint64_t key, Index first, Index count) const {
    Matrix thetas = sampler_(origins, key, first, count, control_);
    const Space& space = observations_.space();
    if (space.is_monotone() && space.depth() > 1) redraw_dead(thetas, origins, key, first);
    return unless_expired(Points::at(std::move(thetas)));
  }

  // Draws the useless starts of a monotone space again. Where the data call for a function that
  // runs against the required directions, every output weight of an allowed sign makes g negative.
  // The best output weights are then zero, so the start has no gradient to climb.
  void redraw_dead(Matrix& thetas, const Origins& origins, std::uint64_t key, Index first) const {
    const Layer& last = observations_.space().layers.back();
    const Climber climber = climber_for(kScreeningError, key);
    std::vector<Index> rows(thetas.rows());
    std::iota(rows.begin(), rows.end(), 0);
    for (int attempt = 1; attempt < kMostDraws && !rows.empty(); ++attempt) {
      const Points points = climber.aligned(Points::at(thetas(rows, Eigen::all)), control_);
      std::vector<Index> dead, numbers;
      for (Index i = 0; i < points.size(); ++i) {
        const auto weights = points.thetas.row(i).segment(last.offset, last.out * last.in);
        if (points.values[i] > 0 && !weights.isZero(0)) continue;
        dead.push_back(rows[i]);
        numbers.push_back(first + rows[i]);
      }
      // Each attempt takes its key from a stream of its own. These streams count down from -2,
      // because stream -1 samples the rows and the streams from 0 upwards belong to the starts.
      const std::uint64_t new_key = Random(key, -attempt - 1).bits();
      const Matrix again = sampler_(origins, new_key, numbers, control_);
      if (control_.expired()) return;
      thetas(dead, Eigen::all) = again;
      rows = std::move(dead);
    }
  }

  // Returns the task's starts, each of which is the steepest of kSieve random sparse points.
  Points sieve(const Task& task) const {
    const SingleDual g(observations_, C_, kSieveNoise * height_, task.key);
    Points steepest = Points::at(Matrix(task.count, observations_.space().parameters()));
    control_.for_each(task.count, [&](Index i) {
      if (control_.expired()) return;
      Control serial(1);
      const Matrix points =
          sampler_({.sparse = true}, task.key, (task.first + i) * kSieve, kSieve, serial);
      Index best = 0;
      g.steepness(points, serial).maxCoeff(&best);
      steepest.thetas.row(i) = points.row(best);
    });
    return unless_expired(std::move(steepest));
  }

  int evaluations(const Stage& stage) const {
    const int size = std::min(observations_.space().parameters(), kCountedParameters);
    return stage.evaluations + static_cast<int>(stage.per_parameter * size);
  }

  // Returns the points, or none once the time has ended. With large atoms, even copying them is
  // slow.
  Points unless_expired(Points points) const {
    return control_.expired() ? points.slice(0, 0) : std::move(points);
  }

  Points climb(const Climber& climber, Points points, const Stage& stage, double smoothing,
               double accuracy) const {
    const Climb settings{evaluations(stage), smoothing, stage.first_step, kRestingGain * accuracy};
    return unless_expired(climber.climbed(std::move(points), settings, control_));
  }

  Points polish(Points points, double accuracy, std::uint64_t key) const {
    const int digits = static_cast<int>(std::lround(-std::log10(accuracy)));
    const Climb settings{digits * evaluations(kPolish), 0, kPolish.first_step,
                         kPolishedGain * accuracy};
    const Climber climber = climber_for(accuracy / digits, key);
    return climber.exactly_aligned(climber.climbed(std::move(points), settings, control_),
                                   control_);
  }

  const Observations& observations_;
  const Sampler& sampler_;
  Vector emphasis_;
  const Matrix& C_;
  double height_;
  Control& control_;
};

}  // namespace rkbs::search
