// Tests of the parallel loops. A loop runs on the calling thread and on helper threads from a
// persistent team (base/team.hpp). The tasks write to non-atomic memory, so that ThreadSanitizer
// reports any missing synchronisation.
#include <cstdio>
#include <stdexcept>
#include <vector>

#include "rkbs/base/parallel.hpp"

namespace {

using namespace rkbs;
using namespace std::chrono_literals;

std::atomic<int> failures = 0;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::printf("It is not true that %s.\n", what);
  ++failures;
}

void expect_each_task_once(Control& control, Index count) {
  std::vector<int> calls(count);
  control.for_each(count, [&](Index i) { ++calls[i]; });
  expect(std::ranges::count(calls, 1) == count, "each task runs once");
}

// Many short loops of changing sizes make helpers arrive late, and make the team grow.
void short_loops() {
  for (int loop = 0; loop < 2000; ++loop) {
    Control control(1 + loop % 7);
    expect_each_task_once(control, loop % 23);
  }
}

// The pauses catch the helpers while they spin, while they sleep, and after they have exited.
// Helpers spin for 300 microseconds, and exit after 250 idle milliseconds.
void pauses() {
  for (const auto pause : {0ms, 1ms, 20ms, 250ms, 600ms}) {
    std::this_thread::sleep_for(pause);
    Control control(4);
    expect_each_task_once(control, 100);
  }
}

void concurrent_callers() {
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([] {
      Control control(8, std::numeric_limits<double>::infinity(), /*interrupt=*/{},
                      /*shared=*/true);
      for (int loop = 0; loop < 200; ++loop) expect_each_task_once(control, 50);
    });
  }
  for (std::thread& caller : callers) caller.join();
}

void errors() {
  for (int loop = 0; loop < 200; ++loop) {
    Control control(4);
    try {
      control.for_each(64, [&](Index i) {
        control.checkpoint();
        if (i >= loop % 64) throw std::domain_error("a task failed");
      });
      expect(false, "a task's exception reaches the caller");
    } catch (const std::domain_error&) {
    }
  }
}

// The interrupt callback runs a loop of its own. It returns true on its second call, which must
// stop the outer loop.
void interruption() {
  const std::thread::id caller = std::this_thread::get_id();
  int polls = 0;
  Control control(4, std::numeric_limits<double>::infinity(), [&] {
    expect(std::this_thread::get_id() == caller, "only the calling thread polls");
    Control inner(4);
    expect_each_task_once(inner, 100);
    return ++polls >= 2;
  });
  control.for_each(8, [&](Index) {
    while (!control.expired()) std::this_thread::sleep_for(1ms);
  });
  expect(polls >= 2, "the loop runs until it is interrupted");
}

}  // namespace

int main() {
  short_loops();
  pauses();
  concurrent_callers();
  errors();
  interruption();
  return failures > 0;
}
