// The stopping rule of a persistent search. The search stops at a peak above the cutoff, or by a
// Good-Turing estimate of the chance of unseen peaks. Persistence, in finder.hpp, states the rule.
#pragma once

#include "rkbs/search/distinct.hpp"
#include "rkbs/search/finder.hpp"
#include "rkbs/search/settings.hpp"

namespace rkbs {

class StoppingRule {
 public:
  StoppingRule(const Observations& observations, const Persistence& persistence, double height,
               const Matrix& known, Control& control)
      : persistence_(persistence),
        high_(search::kHighPeak * height),
        seen_(observations, search::kNewPeak),
        control_(control) {
    seen_.enter(known, known.rows(), control);
  }

  // Records a generation of `starts` starts. Its peaks must be sorted with the highest first.
  void observe(const Points& peaks, Index starts) {
    const Points high = peaks.slice(0, (peaks.values.array() > high_).count());
    const Index known = seen_.size();
    const auto fresh = (seen_.enter(high.thetas, high.size(), control_).array() >= known).eval();
    const Indices arrivals = high.hits.cwiseMin(search::kMostArrivals);
    generations_.emplace_back(arrivals.sum(), fresh.select(arrivals, 0).sum());
    evidence_.arrivals = evidence_.new_arrivals = 0;
    for (std::size_t n = generations_.size() / 2; n < generations_.size(); ++n) {
      evidence_.arrivals += generations_[n].first;
      evidence_.new_arrivals += generations_[n].second;
    }
    const bool rose = generations_.size() > 1 && peaks.highest() > mark_ * (1 + persistence_.rise);
    if (rose || generations_.size() == 1) mark_ = peaks.highest();
    evidence_.starts += starts;
    evidence_.quiet_starts = rose ? 0 : evidence_.quiet_starts + starts;
    exceeded_cutoff_ |= peaks.highest() > persistence_.cutoff;
  }

  bool exceeded_cutoff() const { return exceeded_cutoff_; }

  // Returns whether the evidence suffices to stop. The share of arrivals at new peaks is the
  // Good-Turing estimate of the chance that the next arrival is at a new peak.
  bool satisfied() const {
    const auto [starts, quiet, arrivals, new_arrivals, sieved, product_order] = evidence_;
    const bool none_new = new_arrivals == 0 && arrivals >= search::kArrivalsWithNoneNew;
    const bool saturated = none_new || new_arrivals + 1 <= search::kSaturation * arrivals;
    const bool settled = quiet >= persistence_.least && 2 * quiet >= starts;
    return generations_.size() > 1 && ((saturated && settled) || quiet >= persistence_.patience);
  }

  const Evidence& evidence() const { return evidence_; }

 private:
  Persistence persistence_;
  // Arrivals count at peaks above `high_`. `mark_` is the highest peak's value when it last rose.
  double high_, mark_ = 0;
  bool exceeded_cutoff_ = false;
  Catalogue seen_;
  Control& control_;
  // The number of arrivals in each generation, and how many of them were at new peaks.
  std::vector<std::pair<Index, Index>> generations_;
  Evidence evidence_;
};

}  // namespace rkbs
