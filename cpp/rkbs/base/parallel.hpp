// Parallel loops, deadlines and interruption.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <limits>
#include <thread>

#include "rkbs/base/types.hpp"

namespace rkbs {

// An atomic work counter for dynamic scheduling. It hands out each index in [0, count) once, to
// whichever thread asks next.
class Tickets {
 public:
  explicit Tickets(Index count) : count_(count) {}

  // Returns the next index, or -1 when none is left.
  Index take() {
    const Index ticket = next_++;
    return ticket < count_ ? ticket : -1;
  }
  bool left() const { return next_ < count_; }
  void withdraw() { next_ = count_; }

 private:
  Index count_;
  std::atomic<Index> next_ = 0;
};

// The thread count, deadline and interrupt callback of one call into the core. It must be
// constructed on the thread that makes the call. It stays expired once its deadline has passed or
// it has been interrupted. Do not reuse it after a loop has thrown, since it may then be expired
// too.
class Control {
 public:
  // The deadline is `seconds` from now. `interrupt` is polled on the calling thread about every
  // 50 ms. It may return true to make the deadline pass at once, or throw to abandon the call. With
  // `shared`, each loop divides `threads` by the number of loops of `shared` Controls that are
  // running when it starts.
  explicit Control(int threads, double seconds = std::numeric_limits<double>::infinity(),
                   std::function<bool()> interrupt = {}, bool shared = false);

  int threads() const { return threads_; }

  // The wall time spent so far in loops that had work for more than one thread, however many
  // threads actually ran them.
  double parallel_seconds() const { return parallel_seconds_; }

  // Whether an iterative method should stop and return its current result, because the deadline has
  // passed or the call was interrupted or abandoned. Any thread may call it.
  bool expired();

  // Throws if the call has been abandoned, which means that a worker or `interrupt` has thrown. It
  // ignores the deadline, and so suits long work that has no useful partial result.
  void checkpoint();

  // Runs `worker` on at most `most_workers` threads, which draw `count` tickets from one counter,
  // and rethrows the first exception. The result for a ticket must not depend on which thread took
  // it, so that results do not depend on the number of threads. Calls must not be nested.
  void share(Index count, Index most_workers, const std::function<void(Tickets&)>& worker);

  // Calls task(i) for 0 <= i < count, in any order.
  void for_each(Index count, const std::function<void(Index)>& task);

  // Calls task(begin, end) on consecutive ranges of `grain` items.
  void for_ranges(Index count, Index grain, const std::function<void(Index, Index)>& task) {
    for_each(ceil_div(count, grain),
             [&](Index i) { task(i * grain, std::min(count, (i + 1) * grain)); });
  }

 private:
  double elapsed() const;
  void run_shared(Index count, Index most_workers, const std::function<void(Tickets&)>& worker);

  int threads_;
  bool shared_;
  double seconds_;
  std::function<bool()> interrupt_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::thread::id caller_ = std::this_thread::get_id();
  double last_poll_ = 0, parallel_seconds_ = 0;
  std::atomic<bool> stopped_ = false, failed_ = false;
};

// The target size of a task, in SIMD operations. It amounts to some ten microseconds, which is
// enough to amortise the cost of scheduling the task.
inline constexpr Index kTaskCost = 1 << 15;

// The grain size: how many items of the given `cost` make up a task of size `task`, and at least 1.
inline Index grain_for(Index cost, Index task = kTaskCost) {
  return std::max<Index>(1, task / std::max<Index>(1, cost));
}

}  // namespace rkbs
