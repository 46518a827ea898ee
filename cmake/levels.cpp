// Prints the levels that this machine can run, as a CMake list.
#include <cstdio>

#include "../cpp/rkbs/base/processor.hpp"

int main() {
  for (const auto& level : rkbs::runnable_levels()) std::printf("%s;", level.c_str());
}
