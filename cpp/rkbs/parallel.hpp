// Threads, deadlines and interruption. All OpenMP of the library lives behind this header.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <limits>
#include <thread>

#include "rkbs/types.hpp"

namespace rkbs {

// The resources of one call. Construct it on the thread that makes the call.
class Control {
 public:
  // `interrupt` runs on the calling thread about every 50 ms, and may throw to abandon the call.
  // With `shared`, the threads are divided among all such calls that are running at the moment.
  explicit Control(int threads, double seconds = std::numeric_limits<double>::infinity(),
                   std::function<void()> interrupt = {}, bool shared = false);

  // Whether an iterative method should return what it has. Any thread may ask.
  bool expired();

  // Throws if the call has been interrupted. For long work that has no partial result.
  void checkpoint();

  // Calls task(i) for 0 <= i < count, in any order, and rethrows the first exception. A task
  // writes to its own outputs alone, so that results do not depend on the number of threads.
  // Calls do not nest.
  void for_each(Index count, const std::function<void(Index)>& task);

  // Calls task(begin, end) on consecutive ranges of `grain` items.
  void for_ranges(Index count, Index grain, const std::function<void(Index, Index)>& task) {
    for_each(ceil_div(count, grain),
             [&](Index i) { task(i * grain, std::min(count, (i + 1) * grain)); });
  }

 private:
  double elapsed() const;

  int threads_;
  bool shared_;
  double seconds_;
  std::function<void()> interrupt_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::thread::id caller_ = std::this_thread::get_id();
  double last_poll_ = 0;
  std::atomic<bool> failed_ = false;
};

// What OpenMP's settings and the calling thread's CPU affinity allow.
int available_threads();

// How many items of this many multiply-adds make a task that repays its scheduling.
inline Index grain_for(Index cost, Index task = 1 << 19) {
  return std::max<Index>(1, task / std::max<Index>(1, cost));
}

}  // namespace rkbs
