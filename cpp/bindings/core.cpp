// The core as a Python module. The Python layer has checked every shape and value.
#include <pybind11/eigen.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "rkbs/fit/exchange.hpp"
#include "rkbs/fit/refit.hpp"
#include "rkbs/fit/slide.hpp"
#include "rkbs/network/expansion.hpp"
#include "rkbs/network/kernel.hpp"
#include "rkbs/proof/proof.hpp"
#include "rkbs/search/climb.hpp"
#include "rkbs/search/distinct.hpp"
#include "rkbs/search/sample.hpp"

namespace py = pybind11;
using namespace rkbs;

// Views an array in place if it is contiguous and aligned, and otherwise a copy. pybind11's own
// caster ignores alignment, which arrays that Dask unpickles inside its messages can lack.
template <>
class py::detail::type_caster<MatrixView> {
 public:
  static constexpr auto name = const_name("numpy.ndarray");
  template <class>
  using cast_op_type = const MatrixView&;

  bool load(handle source, bool /*convert*/) {
    array_ = Array::ensure(source);
    if (!array_ || array_.ndim() != 2) return false;
    view_.emplace(Matrix::Map(array_.data(), array_.shape(0), array_.shape(1)));
    return true;
  }
  operator const MatrixView&() const { return *view_; }

 private:
  using Array = array_t<double, array::c_style | int{npy_api::NPY_ARRAY_ALIGNED_}>;
  Array array_ = reinterpret_steal<Array>(handle());
  std::optional<MatrixView> view_;
};

namespace {

const py::call_guard<py::gil_scoped_release> kNoGil;
const py::module_local kLocal;  // so that builds for several levels can be loaded together

void raise_pending_signal() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void bind_network(py::module_& module) {
  py::class_<Weight, std::shared_ptr<Weight>>(module, "Weight", kLocal)
      .def("log_value", py::vectorize(&Weight::log_value))
      .def("best_output", py::vectorize(&Weight::best_output));
  py::class_<Gaussian, Weight, std::shared_ptr<Gaussian>>(module, "Gaussian", kLocal)
      .def(py::init<double>());
  py::class_<Polynomial, Weight, std::shared_ptr<Polynomial>>(module, "Polynomial", kLocal)
      .def(py::init<double, double>());

  py::class_<Space>(module, "Space", kLocal)
      .def(py::init([](int inputs, const std::vector<int>& widths, int outputs,
                       const std::string& activation, double leak, std::shared_ptr<Weight> weight) {
        return Space(inputs, widths, outputs, activation_named(activation, leak), weight);
      }))
      .def_property_readonly("rectified", &Space::rectified)
      .def_property_readonly("proof_dimension", &proof_dimension)
      .def_property_readonly("provable", &provable);

  py::class_<Expansion>(module, "Expansion", kLocal)
      .def(py::init<Space, const MatrixView&, const Vector&, RowVector>(), kNoGil)
      .def("values", &Expansion::operator(), kNoGil)
      .def("jacobian", &Expansion::jacobian, kNoGil);

  module.def("kernel", &kernel, kNoGil);
  module.def("dual_values", &dual_values, kNoGil);
  module.def("dual_gradients", &dual_gradients, kNoGil);
  module.def("align_outputs", &align_outputs, kNoGil);
}

void bind_search(py::module_& module) {
  py::class_<Climb>(module, "Climb", kLocal).def(py::init<int, double, double, double, bool>());
  py::class_<Origins>(module, "Origins", kLocal).def(py::init<Matrix, Matrix, Index>());
  module.def("sample", &sample, kNoGil);
  module.def("climb", &climb, kNoGil);
  module.def("leaders", &leaders, kNoGil);
}

void bind_losses(py::module_& module) {
  py::class_<Loss>(module, "Loss", kLocal)
      .def(py::init(&loss_named))
      .def(py::init([](py::function function) {
        return loss_from([function](const Matrix& Z, Matrix& C) {
          const py::gil_scoped_acquire gil;
          auto [value, gradient] = function(Matrix(Z)).cast<std::pair<double, Matrix>>();
          C = -gradient;
          return value;
        });
      }))
      .def("surrogate",
           [](const Loss& loss, const Matrix& Z) {
             Matrix C;
             const double value = loss.surrogate(Z, C);
             return std::pair(value, C);
           })
      .def("value", &Loss::value)
      .def("dual_value", &Loss::dual_value)
      .def("anchor", &Loss::anchor);
}

void bind_fit(py::module_& module) {
  using Arrays = std::tuple<Matrix, Vector, RowVector>;
  py::class_<Slide>(module, "Slide", kLocal).def(py::init<int, double, double, bool>());
  module.def(
      "refit",
      [](const Space& space, const Matrix& X, const Loss& loss, double lam, bool intercept,
         Arrays start, int steps, double tolerance, Control& control) {
        auto atoms = std::make_from_tuple<Atoms>(std::move(start));
        refit({space, X, loss, lam, intercept}, atoms, steps, tolerance, control);
        return Arrays(atoms.thetas, atoms.coefficients, atoms.intercept);
      },
      kNoGil);
  module.def(
      "slide",
      [](const Space& space, const Matrix& X, const Loss& loss, double lam, bool intercept,
         Arrays start, const Slide& settings, Control& control) {
        auto atoms = std::make_from_tuple<Atoms>(std::move(start));
        slide({space, X, loss, lam, intercept}, atoms, settings, control);
        return Arrays(atoms.thetas, atoms.coefficients, atoms.intercept);
      },
      kNoGil);
  module.def(
      "exchange",
      [](Matrix columns, const std::vector<Index>& candidates, double threshold, Control& control) {
        auto equations = exchange(columns, candidates, threshold, control);
        return std::pair(std::move(columns), std::move(equations));
      },
      kNoGil);
}

void bind_proof(py::module_& module) {
  py::class_<Verdict>(module, "Verdict", kLocal)
      .def_readonly("proved", &Verdict::proved)
      .def_readonly("peaks", &Verdict::peaks)
      .def_readonly("cells", &Verdict::cells);
  module.def("decide", &decide, kNoGil);
  module.def("enclose", &enclose, kNoGil);
}

}  // namespace

PYBIND11_MODULE(RKBS_MODULE, module) {
  py::class_<Control>(module, "Control", kLocal)
      .def(py::init([](int threads, double seconds, bool shared) {
        return std::make_unique<Control>(threads, seconds, raise_pending_signal, shared);
      }));
  module.def("available_threads", &available_threads);
  module.attr("compiler") = __VERSION__;
  module.attr("eigen") =
      py::make_tuple(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
  module.attr("openmp") = _OPENMP;
  bind_network(module);
  bind_search(module);
  bind_losses(module);
  bind_fit(module);
  bind_proof(module);
}
