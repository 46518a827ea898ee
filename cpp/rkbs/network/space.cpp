#include "rkbs/network/space.hpp"

#include <map>
#include <stdexcept>

namespace rkbs {

Activation activation_named(const std::string& name, double leak) {
  const std::map<std::string, Activation> table = {
      {"relu", Rectifier{}},  {"leaky_relu", Rectifier{leak}},
      {"sigmoid", Sigmoid{}}, {"tanh", Tanh{}},
      {"silu", Silu{}},       {"softplus", Softplus{}},
  };
  if (table.contains(name)) return table.at(name);
  std::string known;
  for (const auto& entry : table) known += "'" + entry.first + "', ";
  throw std::invalid_argument("activation must be one of " + known + "got '" + name + "'");
}

Space::Space(int inputs, const std::vector<int>& widths, int outputs, Activation activation,
             std::shared_ptr<const Weight> weight)
    : activation(activation), weight(std::move(weight)) {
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
  const int growth = is_bounded(activation) ? 1 : depth();
  if (!(this->weight->decay() > growth)) {
    throw std::invalid_argument("weight breaks condition (17): this network grows like |theta|^" +
                                std::to_string(growth) + ", so the weight needs 2 * power > " +
                                std::to_string(growth) +
                                ". Raise the power or use the Gaussian weight");
  }
}

double Space::kink_scale(const MatrixView& X) const {
  if (!rectified()) return 0;
  RowVector mean = RowVector::Zero(X.cols()), squares = mean;
  for (const auto row : X.rowwise()) mean += row / X.rows();
  for (const auto row : X.rowwise()) squares += (row - mean).cwiseAbs2() / X.rows();
  return layer_norm() * std::min(std::sqrt(squares.mean()), 1.0);
}

Space Space::rounded(double rounding) const {
  Space result = *this;
  if (auto* rectifier = std::get_if<Rectifier>(&result.activation)) rectifier->rounding = rounding;
  return result;
}

double Space::to_inner(const double* theta, double* inner) const {
  const int size = parameters();
  for (int p = 0; p < size; ++p) inner[slots[p]] = theta[p];
  Pack<double> squares{}, part;
  int p = 0;
  for (; p + kLanes<double> <= size; p += kLanes<double>) {
    std::memcpy(&part, theta + p, sizeof part);
    squares += part * part;
  }
  double square = sum_lanes(squares);
  for (; p < size; ++p) square += theta[p] * theta[p];
  if (!(square < 1e250)) {
    throw std::invalid_argument(
        "thetas has NaN, infinity or a value too large to square. Drop that row.");
  }
  return square;
}

void Space::to_outer(const double* inner, double* theta) const {
  for (int p = 0; p < parameters(); ++p) theta[p] = inner[slots[p]];
}

}  // namespace rkbs
