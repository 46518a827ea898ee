#include "rkbs/network/space.hpp"

#include <map>
#include <sstream>

#include "rkbs/base/require.hpp"
#include "rkbs/network/cone.hpp"

namespace rkbs {
namespace {

// A row with at least this many weights is copied as a block, instead of entry by entry.
constexpr int kCopiedRow = 16;

// Projects the gradient with respect to the output layer onto the sign constraints of a monotone
// space, by zeroing each entry that has the wrong sign.
void keep_allowed_signs(const Space& space, const Eigen::Ref<const RowVector>& theta,
                        Eigen::Ref<Vector> gradient) {
  Vector inner(space.parameters());
  space.to_inner(theta.data(), inner.data());
  const auto signs = required_signs(space, inner);
  for (Index p = 0, first = space.layers.back().offset; p < gradient.size(); ++p) {
    if (signs[first + p] && *signs[first + p] * gradient[p] < 0) gradient[p] = 0;
  }
}

}  // namespace

Activation activation_named(const std::string& name, double leak) {
  const std::map<std::string, Activation> table = {
      {"relu", Rectifier{}},  {"leaky_relu", Rectifier{leak}},
      {"sigmoid", Sigmoid{}}, {"tanh", Tanh{}},
      {"silu", Silu{}},       {"softplus", Softplus{}},
      {"gelu", Gelu{}},       {"elu", Elu{}},
      {"sin", Sine{}},        {"relu2", SquaredRectifier{}},
  };
  if (table.contains(name)) return table.at(name);
  std::string known;
  for (const auto& entry : table) known += "'" + entry.first + "', ";
  throw std::invalid_argument("activation must be one of " + known + "got '" + name + "'");
}

void Tabulated::refuse() const {
  std::ostringstream message;
  message
      << "activation is needed beyond |z| = " << std::round(spline->reach())
      << ", which is as far as it could be tabulated. Standardise X, or lower the weight's scale";
  throw std::invalid_argument(message.str());
}

Space::Space(int inputs, const std::vector<int>& widths, int outputs, Activation activation,
             std::shared_ptr<const Weight> weight, const std::vector<double>& scales,
             std::vector<int> monotone)
    : has_scales(!scales.empty()),
      monotone(std::move(monotone)),
      activation(std::move(activation)),
      weight(std::move(weight)) {
  require(std::min(inputs, outputs) > 0 && std::ranges::all_of(widths, [](int w) { return w > 0; }),
          "inputs, widths and outputs must be at least 1");
  require(this->weight != nullptr, "a space needs a weight");
  require(!has_scales || scales.size() == 2 * (widths.size() + 1), "a layer needs two scales");
  require(!is_monotone() ||
              (std::ssize(this->monotone) == inputs &&
               std::ranges::all_of(this->monotone, [](int sign) { return std::abs(sign) <= 1; })),
          "monotone needs 1, 0 or -1 for each input");
  int in = inputs, first_unit = 0;
  for (std::size_t l = 0; l <= widths.size(); ++l) {
    const Layer layer{in, l < widths.size() ? widths[l] : outputs, parameters(), first_unit};
    for (int o = 0; o < layer.out; ++o) {
      for (int i = 0; i < in; ++i) slots.push_back(layer.row(o) + i);
    }
    for (int o = 0; o < layer.out; ++o) slots.push_back(layer.row(o) + in);
    layers.push_back(layer);
    first_unit += layer.out + 1;
    in = layer.out;
  }
  parameter_scales = Vector::Ones(parameters());
  for (int l = 0; l < depth() && has_scales; ++l) {
    auto block =
        Matrix::Map(&parameter_scales[layers[l].offset], layers[l].out, layers[l].stride());
    block.setConstant(scales[2 * l]);
    block.col(layers[l].in).setConstant(scales[2 * l + 1]);
  }
  if (const double growth = 1 + hidden_growth(); !(this->weight->decay() > growth)) {
    std::ostringstream message;
    message << "weight breaks condition (17): this network grows like |theta|^" << growth
            << ", and the weight falls only like |theta|^-" << this->weight->decay()
            << ". Use one that falls faster: a Polynomial needs 2 * power > " << growth;
    throw std::invalid_argument(message.str());
  }
}

double Space::hidden_growth() const {
  double degree = 0;
  for (int l = 1; l < depth(); ++l) degree = growth_of(activation) * (degree + 1);
  return degree;
}

void Space::check_inputs(const MatrixView& X) const {
  require(X.rows() > 0 && X.cols() == inputs(), "X needs a row, and a column for each input");
}

void Space::check_thetas(const MatrixView& thetas) const {
  require(thetas.rows() == 0 || thetas.cols() == parameters(),
          "thetas needs a column for each parameter");
}

bool Space::kinked() const {
  return rectified() || std::holds_alternative<SquaredRectifier>(activation) ||
         std::holds_alternative<Elu>(activation) || std::holds_alternative<Tabulated>(activation);
}

Space Space::smoothed(double share) const {
  Space result = *this;
  if (auto* rectifier = std::get_if<Rectifier>(&result.activation)) {
    rectifier->smoothing = share * parameter_scales[0] * layer_radius();
  }
  if (auto* tabulated = std::get_if<Tabulated>(&result.activation)) tabulated->trial = true;
  return result;
}

double Space::to_inner(const double* theta, double* inner) const {
  const int size = parameters();
  for (const Layer& layer : layers) {
    int p = layer.offset;
    for (int unit = 0; unit < layer.out && layer.in >= kCopiedRow; ++unit, p += layer.in) {
      std::copy_n(theta + p, layer.in, inner + layer.row(unit));
    }
    for (; p < layer.offset + layer.size(); ++p) inner[slots[p]] = theta[p];
  }
  Pack<double> squares{}, part;
  int p = 0;
  for (; p + kLanes<double> <= size; p += kLanes<double>) {
    std::memcpy(&part, theta + p, sizeof part);
    squares += part * part;
  }
  double square = sum_lanes(squares);
  for (; p < size; ++p) square += theta[p] * theta[p];
  if (has_scales)
    square = Vector::Map(inner, size).cwiseQuotient(parameter_scales).eval().squaredNorm();
  if (!(square < 1e250)) {
    throw std::invalid_argument(
        "thetas has NaN, infinity or a value too large to square. Drop that row.");
  }
  return square;
}

double Space::hidden_square(const Eigen::Ref<const RowVector>& theta) const {
  const int hidden = layers.back().offset;
  if (!has_scales) return theta.head(hidden).squaredNorm();
  double square = 0;
  for (int p = 0; p < hidden; ++p) square += std::pow(theta[p] / parameter_scales[slots[p]], 2);
  return square;
}

// <C, N> is linear in the output layer. By the Cauchy-Schwarz inequality, the best output layer is
// therefore parallel to the gradient, in the scaled parameters on which rho depends. Its best norm
// depends only on the norm of the hidden layers.
double Space::aligned_value(const Eigen::Ref<const RowVector>& theta,
                            Eigen::Ref<Vector> gradient) const {
  if (is_monotone()) keep_allowed_signs(*this, theta, gradient);
  gradient.array() *= parameter_scales.tail(gradient.size()).array();
  const double largest = gradient.cwiseAbs().maxCoeff<Eigen::PropagateNaN>();
  if (largest == 0) return 0;
  gradient /= largest;  // Without this scaling, the squares might overflow or underflow.
  const double length = gradient.norm();
  gradient /= length;
  return largest * length * std::exp(weight->log_profile(hidden_square(theta)));
}

double Space::align(Eigen::Ref<RowVector> theta, Eigen::Ref<Vector> gradient) const {
  const double value = aligned_value(theta, gradient);
  if (!(gradient.squaredNorm() > 0)) return value;
  const double norm = std::sqrt(weight->best_output(hidden_square(theta)));
  for (int first = layers.back().offset, p = first; p < parameters(); ++p) {
    theta[p] = norm * parameter_scales[slots[p]] * gradient[slots[p] - first];
  }
  return value;
}

void Space::to_outer(const double* inner, double* theta) const {
  for (const Layer& layer : layers) {
    int p = layer.offset;
    for (int unit = 0; unit < layer.out && layer.in >= kCopiedRow; ++unit, p += layer.in) {
      std::copy_n(inner + layer.row(unit), layer.in, theta + p);
    }
    for (; p < layer.offset + layer.size(); ++p) theta[p] = inner[slots[p]];
  }
}

}  // namespace rkbs
