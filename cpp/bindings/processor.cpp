// Lets Python choose a build of the core before it loads one.
#include "rkbs/base/processor.hpp"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

PYBIND11_MODULE(_processor, module) { module.def("levels", &rkbs::runnable_levels); }
