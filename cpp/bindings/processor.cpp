// Which builds of the core this processor can run. Compiled for the oldest one.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(_processor, module) {
  module.def("levels", [] {
    pybind11::list best_first;
#ifdef __x86_64__
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                      __builtin_cpu_supports("bmi2");
    const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512bw");
    if (avx2 && avx512) best_first.append("avx512");
    if (avx2) best_first.append("avx2");
#endif
    best_first.append("generic");
    return best_first;
  });
}
