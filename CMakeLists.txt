cmake_minimum_required(VERSION 3.24)
project(rkbs LANGUAGES CXX)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(all_levels generic avx2 avx512)
else()
  set(all_levels generic)
endif()
set(RKBS_LEVELS "${all_levels}" CACHE STRING "Instruction levels to build, the best last")
option(RKBS_WERROR "Treat warnings as errors" OFF)
option(RKBS_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

find_package(Eigen3 3.4 REQUIRED NO_MODULE PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(OpenMP REQUIRED)

set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Eigen's AVX-512 headers trip the two warnings about uninitialised values.
add_compile_options(-Wall -Wextra -Wno-maybe-uninitialized -Wno-uninitialized
                    $<$<BOOL:${RKBS_WERROR}>:-Werror>)
# The hot loops are unrolled and vectorised by hand, so -O3 would only add build time.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
if(RKBS_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# One library for each level. Two levels must never share a binary: Eigen's inline functions would
# be merged between them, and the result would crash on the older processor.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/rkbs/*.cpp)
foreach(level IN LISTS RKBS_LEVELS)
  add_library(rkbs_${level} STATIC ${sources})
  target_include_directories(rkbs_${level} PUBLIC cpp)
  target_compile_features(rkbs_${level} PUBLIC cxx_std_20)
  target_compile_definitions(rkbs_${level} PUBLIC EIGEN_DONT_PARALLELIZE)
  target_compile_options(rkbs_${level} PUBLIC ${flags_${level}} -ffp-contract=fast -fno-math-errno
                         $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic -funswitch-loops>)
  target_link_libraries(rkbs_${level} PUBLIC Eigen3::Eigen OpenMP::OpenMP_CXX)
  target_precompile_headers(rkbs_${level} PRIVATE <Eigen/Core> <chrono> <thread> <map>)
  add_library(rkbs::${level} ALIAS rkbs_${level})
endforeach()

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_processor NO_EXTRAS cpp/bindings/processor.cpp)
  install(TARGETS _processor DESTINATION rkbs/_base)
  foreach(level IN LISTS RKBS_LEVELS)
    pybind11_add_module(_core_${level} NO_EXTRAS cpp/bindings/core.cpp)
    target_compile_definitions(_core_${level} PRIVATE RKBS_MODULE=_core_${level})
    target_link_libraries(_core_${level} PRIVATE rkbs::${level})
    install(TARGETS _core_${level} DESTINATION rkbs/_base)
  endforeach()
elseif(PROJECT_IS_TOP_LEVEL)
  list(GET RKBS_LEVELS -1 best)
  add_executable(rkbs_bench bench/native.cpp)
  target_link_libraries(rkbs_bench PRIVATE rkbs::${best})
endif()
