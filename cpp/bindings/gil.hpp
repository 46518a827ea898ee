// Letting go of Python's lock and taking it back, in a way that is safe while Python exits.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <exception>

namespace rkbs {

// Once it has begun to exit, Python before 3.14 ends any other thread that asks for the lock, by
// unwinding its stack. In C++ frames that aborts the process. This runs `action` and parks such a
// thread for good instead, as later Pythons do. Exceptions pass through.
template <class Action>
[[gnu::noinline]] auto parked_at_exit(Action action) {
  struct Guard {
    const int exceptions = std::uncaught_exceptions();
    bool returned = false;
    ~Guard() {
      while (!returned && std::uncaught_exceptions() == exceptions) pause();
    }
  } guard;
  auto result = action();
  guard.returned = true;
  return result;
}

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil() {
    parked_at_exit([this] { return PyEval_RestoreThread(state_), true; });
  }

  // Calls a Python function on the thread that gave up the lock. The arguments are copied.
  template <class Result, class... Arguments>
  static Result call(pybind11::handle function, Arguments... arguments) {
    const WithGil gil;
    const auto packed = pybind11::make_tuple(std::move(arguments)...);
    PyObject* result =
        parked_at_exit([&] { return PyObject_CallObject(function.ptr(), packed.ptr()); });
    if (!result) throw pybind11::error_already_set();
    return pybind11::reinterpret_steal<pybind11::object>(result).cast<Result>();
  }

 private:
  struct WithGil {
    const PyGILState_STATE state = parked_at_exit(PyGILState_Ensure);
    ~WithGil() { PyGILState_Release(state); }
  };

  PyThreadState* state_;
};

}  // namespace rkbs
