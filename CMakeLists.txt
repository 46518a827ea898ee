cmake_minimum_required(VERSION 3.24)
file(STRINGS python/rkbs/_base/info.py version REGEX "^__version__")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(rkbs VERSION ${version} LANGUAGES CXX)

option(RKBS_WERROR "Treat warnings as errors" OFF)
option(RKBS_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
include(cmake/levels.cmake)
list(GET levels -1 best)

find_package(Eigen3 3.4 REQUIRED NO_MODULE PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Threads REQUIRED)
find_package(OpenMP)
if(NOT OpenMP_CXX_FOUND)
  message(FATAL_ERROR
    "rkbs needs OpenMP, and ${CMAKE_CXX_COMPILER} has none. With Clang, install its runtime: "
    "`apt install libomp-dev` or `dnf install libomp-devel`, or on macOS `brew install libomp` and "
    "`export OpenMP_ROOT=$(brew --prefix libomp)`.")
endif()

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(gcc $<CXX_COMPILER_ID:GNU>)
# Eigen's AVX-512 headers trip GCC's two warnings about uninitialised values.
add_compile_options(-Wall -Wextra "$<${gcc}:-Wno-maybe-uninitialized;-Wno-uninitialized>"
                    $<$<BOOL:${RKBS_WERROR}>:-Werror>)
# Eigen's and pybind11's templates leave GCC little garbage, and it takes 7% of the build to look.
add_compile_options("$<${gcc}:--param=ggc-min-expand=400;--param=ggc-min-heapsize=524288>")
# The hot loops are unrolled and vectorised by hand, so -O3 would only add build time.
foreach(flags CMAKE_CXX_FLAGS CMAKE_CXX_FLAGS_RELEASE CMAKE_MODULE_LINKER_FLAGS)
  string(REGEX REPLACE "-O3|-Ofast" -O2 ${flags} "${${flags}}")
endforeach()
# The exponential rounds by adding a constant, and proofs count roundings: fast maths would break
# both. These come after any flags from outside, and pass on to whatever includes the headers. At
# the link they keep out the code that makes a whole process flush small numbers to zero.
set(exact -fno-fast-math -fno-unsafe-math-optimizations)
add_link_options(${exact})
if(RKBS_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# One library for each level. Two levels must never share a binary: Eigen's inline functions would
# be merged between them, and the result would crash on the older processor.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/rkbs/*.cpp)
foreach(level IN LISTS levels)
  add_library(rkbs_${level} STATIC ${sources})
  add_library(rkbs::${level} ALIAS rkbs_${level})
  set_target_properties(rkbs_${level} PROPERTIES EXPORT_NAME ${level})
  target_include_directories(rkbs_${level} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp>)
  target_compile_features(rkbs_${level} PUBLIC cxx_std_20)
  target_compile_definitions(rkbs_${level} PUBLIC EIGEN_DONT_PARALLELIZE)
  target_compile_options(rkbs_${level} PUBLIC ${flags_${level}} ${exact} -fno-finite-math-only
                         -ffp-contract=fast -fno-math-errno
                         "$<${gcc}:-fvect-cost-model=dynamic;-funswitch-loops>")
  target_link_options(rkbs_${level} INTERFACE ${exact})
  target_link_libraries(rkbs_${level} PUBLIC Eigen3::Eigen OpenMP::OpenMP_CXX Threads::Threads)
  target_precompile_headers(rkbs_${level} PRIVATE <Eigen/Core> <chrono> <thread> <map>)
endforeach()
add_library(rkbs::rkbs ALIAS rkbs_${best})

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_processor NO_EXTRAS cpp/bindings/processor.cpp)
  target_include_directories(_processor PRIVATE cpp)
  target_compile_options(_processor PRIVATE -O0)
  install(TARGETS _processor DESTINATION rkbs/_base)
  foreach(level IN LISTS levels)
    pybind11_add_module(_core_${level} NO_EXTRAS cpp/bindings/core.cpp)
    target_compile_definitions(_core_${level} PRIVATE RKBS_MODULE=_core_${level})
    # Optimising pybind11's templates would be the longest step of the build, and nothing is hot.
    target_compile_options(_core_${level} PRIVATE -O1)
    target_link_libraries(_core_${level} PRIVATE rkbs::${level})
    install(TARGETS _core_${level} DESTINATION rkbs/_base)
  endforeach()
elseif(PROJECT_IS_TOP_LEVEL)
  add_executable(rkbs_bench bench/native.cpp)
  target_link_libraries(rkbs_bench PRIVATE rkbs::rkbs)
  enable_testing()
  add_executable(rkbs_tests cpp/tests/core.cpp)
  target_link_libraries(rkbs_tests PRIVATE rkbs::rkbs)
  foreach(name activations gradient peak threads refit proof arguments)
    add_test(NAME ${name} COMMAND rkbs_tests ${name})
  endforeach()
  # These tests are built from the team's own sources, so that a build for ThreadSanitizer is quick.
  add_executable(rkbs_team_tests cpp/tests/team.cpp cpp/rkbs/base/parallel.cpp cpp/rkbs/base/team.cpp)
  target_include_directories(rkbs_team_tests PRIVATE cpp)
  target_compile_features(rkbs_team_tests PRIVATE cxx_std_20)
  target_link_libraries(rkbs_team_tests PRIVATE Eigen3::Eigen OpenMP::OpenMP_CXX Threads::Threads)
  add_test(NAME team COMMAND rkbs_team_tests)

  include(GNUInstallDirs)
  include(CMakePackageConfigHelpers)
  set(package ${CMAKE_INSTALL_LIBDIR}/cmake/rkbs)
  list(TRANSFORM levels PREPEND rkbs_ OUTPUT_VARIABLE libraries)
  install(TARGETS ${libraries} EXPORT rkbs-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT rkbs-targets NAMESPACE rkbs:: DESTINATION ${package})
  install(DIRECTORY cpp/rkbs TYPE INCLUDE FILES_MATCHING PATTERN *.hpp)
  configure_file(cmake/rkbs-config.cmake.in rkbs-config.cmake @ONLY)
  write_basic_package_version_file(rkbs-config-version.cmake COMPATIBILITY SameMinorVersion)
  install(FILES ${PROJECT_BINARY_DIR}/rkbs-config.cmake
                ${PROJECT_BINARY_DIR}/rkbs-config-version.cmake DESTINATION ${package})
endif()
