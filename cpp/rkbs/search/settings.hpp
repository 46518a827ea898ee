// The tuning constants of the peak search. The constants for drawing starts are in sample.cpp.
//
// "The height" below is SearchBudget::height, the value of g at the peaks that matter.
#pragma once

#include "rkbs/base/types.hpp"

namespace rkbs::search {

// The limits of one stage's climb, which is a local maximisation of g. A start may use
// `evaluations` evaluations of g, plus `per_parameter` for each parameter of an atom. `first_step`
// is the length of the first step, as a share of Space::layer_radius().
struct Stage {
  int evaluations;
  double per_parameter, first_step;
};
// The most parameters that count towards `per_parameter`. The peaks of larger atoms have no more
// dimensions than this.
inline constexpr int kCountedParameters = 100;

// The only stage of a rough search. It takes a start most of the way up a broad peak.
inline constexpr Stage kRough{30, 0, 0.5};
// The stages of a full search, in order. They form a successive halving: each stage takes only the
// best starts of the stage before. A shorter screening would discard the starts of deep peaks. The
// polish gets its evaluations once for each digit of the accuracy, because digits come slowly on a
// kink.
inline constexpr Stage kScreening{45, 0.75, 0.5};
inline constexpr Stage kRefining{40, 0.5, 0.1};
inline constexpr Stage kFinishing{20, 1, 0.02};
inline constexpr Stage kPolish{12, 1, 0.003};

// The most times that a start is drawn in a monotone space, where a draw can be useless. This many
// draws cost about as much as one climb.
inline constexpr int kMostDraws = 12;

// The number of starts in each batch that survive the screening. With fewer, high peaks are lost.
inline constexpr Index kSurvivors = 32;
// The polish takes the highest 1 / kPolishedShare of the finalists, but at least kLeastPolished
// points. The rest can go without, because only the highest peak sets the bound.
inline constexpr Index kPolishedShare = 8, kLeastPolished = 32;
// The stopping tolerances of a climb and of the polish, as shares of the requested accuracy. A
// start stops once the relative gain of its steps falls below the tolerance.
inline constexpr double kRestingGain = 0.1, kPolishedGain = 0.01;

// The widths over which the screening smooths a rectifier's kink, in the units of Climb::smoothing.
// The starts are divided among the widths, because each finds peaks that the others miss.
inline constexpr double kSmoothings[] = {0.15, 0.05, 0.015, 0};
// The smoothing width for a rough search, and for the starts that the product screen supplies.
inline constexpr double kRoughSmoothing = 0.05;
// The refining stage divides the screening's smoothing width by this factor.
inline constexpr double kSharpening = 6;
// The ratio of the size of g's terms to the height, up to which a rectifier's peaks count as broad.
// Beyond this ratio the terms cancel heavily, which makes the peaks narrow.
inline constexpr double kMildCancellation = 50;
// The spread of the pre-activations up to which a smooth unit counts as having a slope. With a
// larger spread, the unit acts as a step function on most rows.
inline constexpr double kSlopingSpread = 30;
// The cap on PeakFinder::jaggedness. The final search grows with the jaggedness, and could not
// afford a larger value.
inline constexpr double kMostJaggedness = 4;

// Thresholds on the relative distance between two atoms' values on the data.
inline constexpr double kSamePeak = 0.02;    // Points this close climb to one peak.
inline constexpr double kFinestPeak = 1e-3;  // Closer peaks count as one, at any accuracy.
inline constexpr double kNewPeak = 0.1;      // A peak this far from every known one is new.
inline constexpr double kOtherFamily = 0.2;  // Closer parents would give similar mutations.

// The number of generations whose new peaks stay in the frontier (see Known::frontier). The solve
// has already flattened g around older peaks.
inline constexpr Index kFrontierGenerations = 8;
// kFrontierSize is the number of frontier peaks that serve as parents. It is small enough for each
// to be mutated many times. Together they are mutated about kFrontierWeight times as often as all
// other parents.
inline constexpr Index kFrontierSize = 24, kFrontierWeight = 2;
// The number of a generation's highest peaks that join the parents of the later generations.
inline constexpr Index kNewParents = 8;

// The final search stops by a Good-Turing estimate of the chance that a start finds an unseen peak.
// The estimate counts arrivals, which are starts that end at a high peak.
//
// A peak is high if it exceeds this share of the height. Lower peaks do not matter to the bound.
inline constexpr double kHighPeak = 0.99;
// The most arrivals that count at one peak in one generation. Without a cap, the broad peaks would
// swamp the count.
inline constexpr Index kMostArrivals = 3;
// The search is saturated, and may stop, once at most this share of the arrivals is at new peaks.
// Duals with a larger share still hide higher peaks.
inline constexpr double kSaturation = 0.02;
// The search is also saturated after this many arrivals with none at a new peak. A dual with few
// peaks never collects enough arrivals for the ratio test.
inline constexpr Index kArrivalsWithNoneNew = 24;

// With many inputs, a peak that needs several of them together has a basin that hardly any start
// falls into. But g is steep at a point that uses most of the right inputs and few others. So a
// persistent search ends with the sieve: a random search that evaluates the gradient once at each
// of many sparse points, and climbs from the steepest.
//
// The number of inputs up to which the sieve and the product screen are skipped, because ordinary
// starts cover the subsets of so few inputs.
inline constexpr Index kUnsievedInputs = 8;
// The number of sieved points for each ordered pair of inputs. It finds an interaction of 6 inputs
// among 30 in most tries.
inline constexpr Index kSievedForEachPair = 1200;
// The most sieved points for each row of X. With few rows a long sieve is wasted, because the peak
// of an interaction is lost in noise.
inline constexpr Index kSievedForEachRow = 250;
// The most sieved points in all. They cost as much as 30,000 starts.
inline constexpr Index kMostSieved = 1'000'000;
// The noise that sampling the rows may add to the sieve's gradients, as a share of the height. A
// gradient that matters is well above this noise.
inline constexpr double kSieveNoise = 0.02;
// The number of sparse points from which the steepest is chosen as one start.
inline constexpr Index kSieve = 256;

// To find a product of inputs, the sieve must hit all but one of its factors at once, which it
// seldom does for more than five. So the product screen (products.hpp) runs first. It tests the
// signs of all products of as many inputs as time allows.
//
// The screen tries kProductsForEachEntry products for each entry of X, which takes a small share of
// the sieve's time. It tries at most kMostProducts, which take a few seconds.
inline constexpr double kProductsForEachEntry = 2000, kMostProducts = 2e9;
// The most sets of inputs that the search takes from the screen. The next round can find more.
inline constexpr Index kScreenedSets = 16;
// The number of starts for the screen's best set of inputs, and the least number for any set. A
// product has a peak for each choice of its factors' signs, and noise decides which is highest. The
// best set gets enough starts to try most choices, and each later set gets half as many as the
// last.
inline constexpr Index kStartsForBestSet = 2048, kLeastStartsForSet = 32;

// The error that the screening and the refining allow in g, and the accuracy to which they climb,
// as shares of the height. The error can be large because these stages only rank their starts. The
// accuracy is finer because a start that stops sooner may be on a plateau.
inline constexpr double kScreeningError = 1e-2, kScreeningAccuracy = 1e-3;
// The accuracy to which a rough search climbs, and the error by which its sample of the rows may
// lower a peak. Both can be coarse, because a slide follows.
inline constexpr double kRoughAccuracy = 0.1, kRoughError = 0.03;

// The most batches in a task that runs in this process, the most in a task for an executor, and the
// most parameters in all the starts of a task. A local task must fit in memory. Remote tasks are
// smaller so that there are many to distribute.
inline constexpr Index kLocalBatches = 64, kRemoteBatches = 4, kTaskParameters = 1 << 22;

}  // namespace rkbs::search
