#include "rkbs/base/team.hpp"

#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

namespace rkbs {
namespace {

using namespace std::chrono_literals;

// How long a thread stays awake for the next event. It covers the serial step between two loops,
// and is several times what falling asleep and waking would cost.
constexpr auto kVigil = 300us;
constexpr auto kWatchInterval = 20ms;  // far inside the second that Ctrl-C may take
constexpr auto kIdleLifetime = 250ms;  // a team with no job for this long disbands

// One long OpenMP region, opened by a host thread, so that OMP_PLACES and the like still apply.
// The host takes the caller's place in the region, and only keeps time.
class Team {
 public:
  explicit Team(int helpers) : helpers_(helpers) {}

  bool has(int helpers) const { return !ended_ && helpers_ >= helpers; }

  void host() {
#pragma omp parallel num_threads(helpers_ + 1)
    omp_get_thread_num() == 0 ? keep_time() : help();
  }

  void open(int seats, const std::function<void()>& work) {
    work_ = &work;
    used_ = true;
    seats_ = seats;
    wake(offer_);
  }

  void close(const std::function<void()>& watch) {
    seats_ = 0;
    while (!await(done_, [this] { return busy_ == 0; }, kWatchInterval)) watch();
  }

  void end() {
    ended_ = true;
    wake(offer_);
  }

 private:
  struct Event {
    std::condition_variable condition;
    std::atomic<int> sleepers = 0;
  };

  void keep_time() {
    do {
      std::this_thread::sleep_for(kIdleLifetime);
    } while (!ended_ && (used_.exchange(false) || busy_ > 0));
    end();
  }

  void help() {
    while (!ended_) {
      if (!await(offer_, [this] { return seats_ > 0 || ended_; }, kIdleLifetime)) continue;
      ++busy_;
      int seats = seats_;
      if (seats > 0 && seats_.compare_exchange_strong(seats, seats - 1)) (*work_)();
      if (--busy_ == 0) wake(done_);
    }
  }

  // Whether `ready` came to hold. While awake, the thread lets any other have its core.
  template <class Ready>
  bool await(Event& event, Ready ready, std::chrono::milliseconds timeout) {
    const auto bedtime = std::chrono::steady_clock::now() + kVigil;
    while (std::chrono::steady_clock::now() < bedtime) {
      if (ready()) return true;
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    ++event.sleepers;
    const bool came = event.condition.wait_for(lock, timeout, ready);
    --event.sleepers;
    return came;
  }

  void wake(Event& event) {
    if (event.sleepers == 0) return;
    // A sleeper that has counted itself holds the mutex until it really waits.
    mutex_.lock();
    mutex_.unlock();
    event.condition.notify_all();
  }

  const int helpers_;
  const std::function<void()>* work_ = nullptr;
  std::atomic<int> seats_ = 0, busy_ = 0;
  std::atomic<bool> used_ = false, ended_ = false;
  std::mutex mutex_;
  Event offer_, done_;
};

// Each calling thread has a team of its own, as in OpenMP itself.
thread_local std::shared_ptr<Team> team;
thread_local bool team_in_use = false;  // an interrupt handler may call the library again

// A forked child has none of the threads, and starts its own. The host's share of the old team
// is never given up there, so a mutex that was held at the fork is left alone.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { team.reset(); });

// Null if the system has no thread to spare.
std::shared_ptr<Team> team_of(int helpers) {
  if (team && team->has(helpers)) return team;
  if (team) team->end();
  try {
    auto fresh = std::make_shared<Team>(helpers);
    std::thread([fresh] { fresh->host(); }).detach();
    return team = fresh;
  } catch (const std::system_error&) {
    return nullptr;
  }
}

}  // namespace

void run_with_helpers(int helpers, const std::function<void()>& work,
                      const std::function<void()>& own, const std::function<void()>& watch) {
  const std::shared_ptr<Team> crew = helpers > 0 && !team_in_use ? team_of(helpers) : nullptr;
  if (!crew) return own();
  team_in_use = true;
  crew->open(helpers, work);
  own();
  crew->close(watch);
  team_in_use = false;
}

int available_threads() {
  int count = std::min(omp_get_max_threads(), omp_get_num_procs());
#if defined(__linux__) && defined(KMP_VERSION_MAJOR)
  // LLVM's runtime reads the affinity only once. If it binds threads, the caller's is one core.
  cpu_set_t cores;
  if (omp_get_proc_bind() == omp_proc_bind_false && !sched_getaffinity(0, sizeof cores, &cores)) {
    count = std::min(count, CPU_COUNT(&cores));
  }
#endif
  return count;
}

}  // namespace rkbs
