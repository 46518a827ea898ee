// The core as a Python module. The Python layer checks every shape and value before it calls this
// module, and declares the module's types in _base/core.pyi.
#include <pybind11/eigen.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "gil.hpp"
#include "rkbs/base/dense.hpp"
#include "rkbs/base/team.hpp"
#include "rkbs/fit/exchange.hpp"
#include "rkbs/fit/refit.hpp"
#include "rkbs/fit/slide.hpp"
#include "rkbs/fit/thin.hpp"
#include "rkbs/network/blend.hpp"
#include "rkbs/network/cone.hpp"
#include "rkbs/network/kernel.hpp"
#include "rkbs/network/radial.hpp"
#include "rkbs/network/span.hpp"
#include "rkbs/proof/proof.hpp"
#include "rkbs/search/archive.hpp"
#include "rkbs/search/finder.hpp"
#include "rkbs/search/pricing.hpp"
#include "views.hpp"

namespace py = pybind11;
using namespace py::literals;
using namespace rkbs;

namespace {

const py::call_guard<WithoutGil> kNoGil;
// Classes are local to the module, so that builds for several instruction sets can be loaded
// together.
const py::module_local kLocal;

// A wrapper that keeps an Activation opaque. pybind11 would convert a bare std::variant to
// whichever alternative it holds.
struct Sigma {
  Activation activation;
};

// Structs pass between C++ and Python as tuples, because tuples can be pickled.
using PointArrays = std::tuple<Matrix, Vector, Indices>;
using AtomArrays = std::tuple<Matrix, Vector, RowVector>;
using TaskNumbers = std::tuple<std::uint64_t, Index, Index, double, bool>;

PointArrays as_tuple(const Points& points) { return {points.thetas, points.values, points.hits}; }
AtomArrays as_tuple(const Atoms& atoms) {
  return {atoms.thetas, atoms.coefficients, atoms.intercept};
}
TaskNumbers as_tuple(const Task& task) {
  return {task.key, task.first, task.count, task.smoothing, task.sieved};
}

template <class Record>
auto as_tuple(const std::vector<Record>& records) {
  std::vector<decltype(as_tuple(records[0]))> tuples;
  for (const Record& record : records) tuples.push_back(as_tuple(record));
  return tuples;
}

template <class Record, class Tuple>
Record as(const Tuple& tuple) {
  return std::apply([](const auto&... fields) { return Record{fields...}; }, tuple);
}

std::vector<Points> as_points(const std::vector<PointArrays>& tuples) {
  std::vector<Points> records;
  for (const PointArrays& tuple : tuples) records.push_back(as<Points>(tuple));
  return records;
}

void bind_control(py::module_& module) {
  // `poll` returns whether to stop. Python runs its pending signal handlers on entering any
  // function, so calling `poll` also checks for Ctrl-C.
  py::class_<Control>(module, "Control", kLocal)
      .def(py::init([](int threads, double seconds, py::function poll, bool shared) {
        const auto interrupt = [poll] { return WithoutGil::call<bool>(poll); };
        return std::make_unique<Control>(threads, seconds, interrupt, shared);
      }))
      .def_property_readonly("parallel_seconds", &Control::parallel_seconds);
  module.def("available_threads", &available_threads);
}

void bind_network(py::module_& module) {
  py::class_<Weight, std::shared_ptr<Weight>>(module, "Weight", kLocal)
      .def("log_value", py::vectorize(&Weight::log_value))
      .def("best_output", py::vectorize(&Weight::best_output));
  py::class_<Gaussian, Weight, std::shared_ptr<Gaussian>>(module, "Gaussian", kLocal)
      .def(py::init<double>());
  py::class_<Polynomial, Weight, std::shared_ptr<Polynomial>>(module, "Polynomial", kLocal)
      .def(py::init<double, double>());

  module.attr("NORMAL_TAIL") = kNormalTail;
  module.attr("KNEE") = Spline::kKnee;
  module.attr("SPLINE_TERMS") = Spline::kTerms;
  py::class_<Spline>(module, "Spline", kLocal).def(py::init<const Matrix&, int>());
  py::class_<Radial, Weight, std::shared_ptr<Radial>>(module, "Radial", kLocal)
      .def(py::init<Spline, double, double>());
  py::class_<Sigma>(module, "Activation", kLocal)
      .def(py::init(
          [](const std::string& name, double leak) { return Sigma{activation_named(name, leak)}; }))
      .def(py::init([](const Spline& spline, double growth) {
        return Sigma{Tabulated{std::make_shared<Spline>(spline), growth}};
      }));

  py::class_<Space>(module, "Space", kLocal)
      .def(py::init([](int inputs, const std::vector<int>& widths, int outputs, const Sigma& sigma,
                       std::shared_ptr<Weight> weight, const std::vector<double>& scales,
                       const std::vector<int>& monotone) {
        return Space(inputs, widths, outputs, sigma.activation, weight, scales, monotone);
      }))
      .def("reflected_into_cone", &reflected_into_cone)
      .def_property_readonly("layer_radius", &Space::layer_radius)
      .def_property_readonly("rectified", &Space::rectified)
      .def_property_readonly("proof_dimension", &proof_dimension)
      .def_property_readonly("provable", &provable);

  py::class_<Expansion>(module, "Expansion", kLocal)
      .def(py::init<Space, const MatrixView&, const Vector&, RowVector, const RowVector&, Matrix>())
      .def("values", &Expansion::operator(), kNoGil)
      .def("jacobian", &Expansion::jacobian, kNoGil);

  py::class_<Ramps>(module, "Ramps", kLocal)
      .def(py::init<Indices, Vector, Vector, const Matrix&, const Matrix&, const Matrix&, double>())
      .def("values", &Ramps::values, kNoGil);
  py::class_<Blend>(module, "Blend", kLocal)
      .def(py::init([](const std::vector<std::tuple<Ramps, Expansion, int>>& tuples) {
        std::vector<Blend::Part> parts;
        for (const auto& tuple : tuples) parts.push_back(as<Blend::Part>(tuple));
        return Blend(std::move(parts));
      }))
      .def("values", &Blend::operator(), kNoGil)
      .def("jacobian", &Blend::jacobian, kNoGil);

  module.def(
      "row_span",
      [](const Matrix& X, Index most, Control& control) {
        const auto span = row_span(X, most, control);
        return span ? std::optional(std::pair(span->coordinates, span->basis)) : std::nullopt;
      },
      kNoGil);
  module.def("kernel", &kernel, kNoGil);
  module.def("all_within", &all_within, kNoGil);
  py::class_<RowPass::Tiles>(module, "Tiles", kLocal)
      .def(py::init<const MatrixView&, Control&>(), kNoGil);
  py::class_<DualFunction>(module, "DualFunction", kLocal)
      .def(py::init<const Space&, const RowPass::Tiles&, const MatrixView&>(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("values", &DualFunction::operator(), kNoGil)
      .def("differentiate", &DualFunction::differentiate, kNoGil);
}

void bind_search(py::module_& module) {
  module.attr("BATCH") = kBatch;
  py::class_<SearchBudget>(module, "SearchBudget", kLocal)
      .def(py::init<Index, Index, double, double, bool, int>(), "starts"_a, "finalists"_a,
           "height"_a, "accuracy"_a, "rough"_a = false, "turn"_a = 0)
      .def_readonly("height", &SearchBudget::height)
      .def_readonly("rough", &SearchBudget::rough);
  py::class_<Persistence>(module, "Persistence", kLocal)
      .def(py::init<Index, Index, double, double>(), "least"_a, "patience"_a, "rise"_a, "cutoff"_a);
  py::class_<PeakFinder>(module, "PeakFinder", kLocal)
      .def(py::init([](const Workspace& workspace) {
        return std::make_unique<PeakFinder>(workspace.shared_observations());
      }))
      .def("jaggedness", &PeakFinder::jaggedness)
      .def(
          "find",
          [](const PeakFinder& finder, const Matrix& C, const Matrix& parents,
             const Matrix& revisits, const std::vector<PointArrays>& frontier,
             const SearchBudget& budget, std::optional<Persistence> persistence, std::uint64_t key,
             Control& control, py::handle remote) {
            const PeakFinder::Scatter scatter = [remote](const Matrix& ancestors,
                                                         const auto& tasks) {
              return as_points(
                  WithoutGil::call<std::vector<PointArrays>>(remote, ancestors, as_tuple(tasks)));
            };
            const auto [peaks, recent, evidence] =
                finder.find(C, {parents, revisits, as_points(frontier)}, budget, persistence, key,
                            control, remote.is_none() ? nullptr : scatter);
            const auto [starts, quiet, arrivals, new_arrivals, sieved, order] = evidence;
            return std::tuple(as_tuple(peaks), as_tuple(recent),
                              std::tuple(starts, quiet, arrivals, new_arrivals, sieved, order));
          },
          kNoGil)
      .def(
          "explore",
          [](const PeakFinder& finder, const Matrix& C, double height, const Matrix& parents,
             const TaskNumbers& task, Control& control) {
            return as_tuple(finder.explore(C, height, parents, as<Task>(task), control));
          },
          kNoGil);
  module.def(
      "sample",
      [](const Space& space, const Matrix& X, std::uint64_t key, Index count, Control& control) {
        return Sampler(space, X)({}, key, 0, count, control);
      },
      kNoGil);
  py::class_<Archive>(module, "Archive", kLocal)
      .def(py::init(
          [](const Workspace& workspace) { return Archive(workspace.shared_observations()); }))
      .def("__len__", &Archive::size)
      .def("add", &Archive::add, kNoGil)
      .def("highest", &Archive::highest, kNoGil);
}

void bind_losses(py::module_& module) {
  py::class_<Loss, std::shared_ptr<Loss>>(module, "Loss", kLocal)
      .def(py::init([](const std::string& name, Matrix Y, Vector weights, double parameter,
                       const Matrix& sides, Matrix multiplier, double proximal) {
        return std::shared_ptr(
            loss_named(name, Y, weights, parameter, sides, {multiplier, proximal}));
      }))
      .def_static(
          "quantiles",
          [](Matrix Y, const Vector& weights, const Vector& levels, Matrix multiplier,
             double proximal) {
            return std::shared_ptr(quantiles_loss(Y, weights, levels, {multiplier, proximal}));
          })
      .def(py::init([](py::function function) {
        return std::shared_ptr(loss_from([function](const Matrix& Z, Matrix& C) {
          auto [value, gradient] = WithoutGil::call<std::pair<double, Matrix>>(function, Z);
          C = -gradient;
          return value;
        }));
      }))
      .def("surrogate",
           [](const Loss& loss, const Matrix& Z) {
             Matrix C;
             const double value = loss.surrogate(Z, C);
             return std::pair(value, C);
           })
      .def("hessian",
           [](const Loss& loss, const Matrix& Z, double damping) {
             const Hessian hessian = loss.hessian(Z, damping);
             return std::tuple(hessian.diagonal, hessian.u, hessian.by_row);
           })
      .def("value", &Loss::value)
      .def("dual_value", &Loss::dual_value)
      .def("shifted",
           [](std::shared_ptr<Loss> loss, Matrix offset) {
             return std::shared_ptr(shifted_loss(loss, std::move(offset)));
           })
      .def("stacked", [](std::shared_ptr<Loss> first, Index rows, std::shared_ptr<Loss> second) {
        return std::shared_ptr(stacked_loss(first, rows, second));
      });
}

// The loss, lam, and whether the intercept is free.
using Objective = std::tuple<const Loss&, double, bool>;

Problem problem_of(const Workspace& workspace, const Objective& objective) {
  const auto& [loss, lam, intercept] = objective;
  return {workspace.observations(), loss, lam, intercept};
}

void bind_fit(py::module_& module) {
  py::class_<Slide>(module, "Slide", kLocal).def(py::init<int, double, double, bool>());
  py::class_<Operator>(module, "Operator", kLocal)
      .def(py::init<Matrix>())
      .def(py::init<Index, Indices, Indices, Vector>());
  py::class_<Workspace>(module, "Workspace", kLocal)
      .def(py::init<Space, Matrix, std::optional<Operator>, Matrix>(), kNoGil)
      .def(
          "on_points",
          [](const Workspace& workspace, Matrix C) {
            return workspace.observations().on_points(std::move(C));
          },
          kNoGil)
      .def(
          "balanced",
          [](const Workspace& workspace, const Loss& loss, const Matrix& C) {
            return balanced(loss, C, workspace.observations().unpenalised());
          },
          kNoGil)
      .def(
          "observe_atoms",
          [](const Workspace& workspace, const MatrixView& thetas, Eigen::Ref<Matrix> out,
             Control& control) { workspace.observations().observe_atoms(thetas, out, control); },
          kNoGil)
      .def(
          "predict",
          [](const Workspace& workspace, const AtomArrays& atoms, Control& control) {
            const auto& [thetas, coefficients, intercept] = atoms;
            return workspace.observations().predict(thetas, coefficients, intercept, control);
          },
          kNoGil)
      .def(
          "price",
          [](const Workspace& workspace, const MatrixView& C, const MatrixView& thetas,
             Control& control) {
            return workspace.observations().dual_function(C)(thetas, control);
          },
          kNoGil)
      .def(
          "align",
          [](const Workspace& workspace, const MatrixView& C, Matrix thetas, Control& control) {
            Vector values = workspace.observations().dual_function(C).align(thetas, control);
            return std::pair(std::move(thetas), std::move(values));
          },
          kNoGil)
      .def(
          "estimated_heights",
          [](const Workspace& workspace, const Matrix& C, const MatrixView& thetas,
             Control& control) {
            return estimated_heights(workspace.observations(), C, thetas, control);
          },
          kNoGil)
      .def(
          "leaders",
          [](const Workspace& workspace, const MatrixView& thetas, double radius,
             Control& control) {
            return leaders(workspace.observations(), thetas, radius, thetas.rows(), control);
          },
          kNoGil)
      .def(
          "refit",
          [](Workspace& workspace, const Objective& objective, const AtomArrays& start, int steps,
             double tolerance, Control& control) {
            Atoms atoms = as<Atoms>(start);
            refit(problem_of(workspace, objective), atoms, steps, tolerance, workspace, control);
            return as_tuple(atoms);
          },
          kNoGil)
      .def(
          "slide",
          [](const Workspace& workspace, const Objective& objective, const AtomArrays& start,
             const Slide& settings, Control& control) {
            Atoms atoms = as<Atoms>(start);
            slide(problem_of(workspace, objective), atoms, settings, control);
            return as_tuple(atoms);
          },
          kNoGil)
      .def("slide_gain",
           [](const Workspace& workspace, const Objective& objective, const AtomArrays& atoms,
              double smoothing, const Vector& move, Control& control) {
             return slide_gain(problem_of(workspace, objective), as<Atoms>(atoms), smoothing, move,
                               control);
           })
      .def(
          "thin",
          [](const Workspace& workspace, const AtomArrays& start, Control& control) {
            Atoms atoms = as<Atoms>(start);
            thin(workspace.observations(), atoms, control);
            return as_tuple(atoms);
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
  module.attr("compiler") = __VERSION__;
  module.attr("eigen") =
      py::make_tuple(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
  module.attr("openmp") = _OPENMP;
  bind_control(module);
  bind_network(module);
  bind_search(module);
  bind_losses(module);
  bind_fit(module);
  bind_proof(module);
}
