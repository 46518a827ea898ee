// Which builds of the core this processor can run. Compiled for the oldest one.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(_processor, module) {
  module.def("levels", [] {
    pybind11::list best_first;
#ifdef __x86_64__
    if (__builtin_cpu_supports("x86-64-v4")) best_first.append("avx512");
    if (__builtin_cpu_supports("x86-64-v3")) best_first.append("avx2");
#endif
    best_first.append("generic");
    return best_first;
  });
}
