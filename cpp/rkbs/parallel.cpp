#include "rkbs/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <exception>
#include <stdexcept>

namespace rkbs {
namespace {

constexpr double kPollSeconds = 0.05;

std::atomic<int> sharers = 0;

// Counts a loop among those that share the threads, for as long as it runs.
struct Sharer {
  explicit Sharer(bool counted) : counted(counted), rivals(counted ? ++sharers : 1) {}
  ~Sharer() { sharers -= counted; }

  const bool counted;
  const int rivals;  // itself included
};

// A forked child inherits libgomp's record of its worker threads but not the threads, and would
// wait for them for ever. Dismissing them first lets parent and child each start their own.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_hard); }, nullptr, [] { sharers = 0; });

}  // namespace

Control::Control(int threads, double seconds, std::function<void()> interrupt, bool shared)
    : threads_(threads), shared_(shared), seconds_(seconds), interrupt_(std::move(interrupt)) {}

double Control::elapsed() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
}

bool Control::expired() {
  const double now = elapsed();
  if (interrupt_ && std::this_thread::get_id() == caller_ && now > last_poll_ + kPollSeconds) {
    last_poll_ = now;
    interrupt_();
  }
  return failed_ || now >= seconds_;
}

void Control::checkpoint() {
  expired();
  if (failed_) throw std::runtime_error("abandoned");  // for_each reports the first error instead
}

void Control::for_each(Index count, const std::function<void(Index)>& task) {
  const Sharer sharer(shared_);
  const int threads = threads_ / sharer.rivals;
  if (threads <= 1 || count <= 1) {
    for (Index i = 0; i < count; ++i) {
      task(i);
      expired();
    }
    return;
  }
  std::atomic<Index> next = 0;
  std::atomic<int> finished = 0;
  std::exception_ptr error;
#pragma omp parallel num_threads(threads)
  {
    const bool caller = omp_get_thread_num() == 0;
    try {
      for (Index i = next++; i < count && !failed_; i = next++) {
        task(i);
        if (caller) expired();
      }
      // The caller alone can notice an interrupt, so it keeps watch until the others are done.
      while (caller && finished < omp_get_num_threads() - 1) {
        expired();
        std::this_thread::yield();
      }
    } catch (...) {
      if (!failed_.exchange(true)) error = std::current_exception();
    }
    ++finished;
  }
  if (error) std::rethrow_exception(error);
}

int available_threads() { return std::min(omp_get_max_threads(), omp_get_num_procs()); }

}  // namespace rkbs
