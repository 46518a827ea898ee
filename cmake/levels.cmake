# Sets `levels` from RKBS_LEVELS, the oldest first, and each level's flags.
set(RKBS_LEVELS runnable CACHE STRING
    "Instruction levels: those runnable on this machine, all, or a list of generic, avx2 and avx512")

set(known generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND known avx2 avx512)
endif()
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)

set(wanted ${RKBS_LEVELS})
if(wanted STREQUAL "all" OR (wanted STREQUAL "runnable" AND CMAKE_CROSSCOMPILING))
  set(wanted ${known})
elseif(wanted STREQUAL "runnable")
  try_run(failed compiled ${PROJECT_BINARY_DIR}/levels ${CMAKE_CURRENT_LIST_DIR}/levels.cpp
          CXX_STANDARD 20 COMPILE_OUTPUT_VARIABLE messages RUN_OUTPUT_VARIABLE wanted)
  if(NOT compiled OR failed)
    message(FATAL_ERROR "rkbs needs a working C++20 compiler:\n${messages}")
  endif()
endif()

set(levels)
foreach(level IN LISTS known)
  if(level IN_LIST wanted)
    list(APPEND levels ${level})
    list(REMOVE_ITEM wanted ${level})
  endif()
endforeach()
if(wanted OR NOT levels)
  message(FATAL_ERROR "RKBS_LEVELS must be runnable, all, or some of ${known}: got ${RKBS_LEVELS}")
endif()
