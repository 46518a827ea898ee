// Tests of the core against closed forms, for platforms and programs without Python. The program
// takes the name of one test as its argument.
#include <cstdio>
#include <map>
#include <numbers>

#include "rkbs/fit/refit.hpp"
#include "rkbs/fit/slide.hpp"
#include "rkbs/network/blend.hpp"
#include "rkbs/network/expansion.hpp"
#include "rkbs/network/kernel.hpp"
#include "rkbs/proof/proof.hpp"
#include "rkbs/search/finder.hpp"

namespace {

using namespace rkbs;

int failures = 0;

void expect_near(const std::string& what, double got, double expected, double tolerance) {
  if (std::abs(got - expected) <= tolerance) return;
  std::printf("%s is %.17g, and should be %.17g\n", what.c_str(), got, expected);
  ++failures;
}

Space space_of(int inputs, const std::vector<int>& widths, const std::string& activation) {
  return {inputs, widths, 1, activation_named(activation, 0), std::make_shared<Gaussian>(1)};
}

Findings search(const Space& space, const Matrix& X, const Matrix& C, int threads) {
  Control control(threads);
  return PeakFinder(space, X).find(C, {}, {512, 64, 0.2, 1e-8}, {}, 7, control);
}

// The problem of fitting |x| at three points: its inputs, a dual, and the highest peak of the
// dual's g. The cheapest fit has two ReLU units, and both have their kink at 0.
const Matrix kCorner{{-1}, {0}, {1}}, kCornerDual{{1}, {-2}, {1}};
const double kCornerPeak = 1 / (2 * std::numbers::e);

void activations() {
  const std::map<std::string, double (*)(double)> formulas = {
      {"relu", [](double z) { return std::max(z, 0.0); }},
      {"relu2", [](double z) { return z * std::max(z, 0.0); }},
      {"tanh", [](double z) { return std::tanh(z); }},
      {"sigmoid", [](double z) { return 1 / (1 + std::exp(-z)); }},
      {"silu", [](double z) { return z / (1 + std::exp(-z)); }},
      {"softplus", [](double z) { return std::log1p(std::exp(z)); }},
      {"gelu", [](double z) { return z * std::erfc(-z / std::numbers::sqrt2) / 2; }},
      {"elu", [](double z) { return z > 0 ? z : std::expm1(z); }},
      {"sin", [](double z) { return std::sin(z); }},
  };
  const Matrix X = Vector::LinSpaced(201, -8, 8), theta{{1, 0, 1, 0}};
  Control control(1);
  for (const auto& [name, formula] : formulas) {
    Matrix values(1, X.rows());
    kernel(space_of(1, {1}, name), X, theta, values, control);
    const Matrix errors = values.transpose() * std::exp(2) - X.unaryExpr(formula);
    expect_near(name + "'s error", errors.cwiseAbs().maxCoeff(), 0, 1e-13);
  }
}

// Checks the gradient of g against central differences. The layers' widths are chosen to exercise
// every width of the register blocks in the matrix product.
void gradient() {
  Control control(2);
  for (const std::vector<int>& widths : {std::vector{1}, {4, 4}, {7, 2, 5}, {16, 13}}) {
    const Space space = space_of(9, widths, "tanh");
    const Matrix X = Matrix::Random(75, 9), C = Matrix::Random(75, 1);
    const Matrix thetas = Sampler(space, X)({}, 0, 0, 11, control);
    const Matrix step = 1e-6 * Matrix::Random(thetas.rows(), thetas.cols());
    const RowPass::Tiles tiles(X);
    const DualFunction g(space, tiles, C);
    Matrix slopes = thetas;
    const Vector values = g.differentiate(thetas, slopes, control);
    const Vector rises = (g(thetas + step, control) - g(thetas - step, control)) / 2;
    expect_near("a slope's error", (slopes.cwiseProduct(step).rowwise().sum() - rises).norm(), 0,
                1e-12);
    const Expansion f(space, thetas, Vector::Ones(11), RowVector::Zero(1));
    expect_near("the pairing", f(X, control).cwiseProduct(C).sum(), values.sum(), 1e-12);
  }
}

void peak() {
  const Findings found = search(space_of(1, {1}, "relu"), kCorner, kCornerDual, 1);
  expect_near("the peak", found.peaks.highest(), kCornerPeak, 1e-6);
}

void threads() {
  const Space space = space_of(3, {3, 1}, "relu");
  const Matrix X = Matrix::Random(60, 3), C = Matrix::Random(60, 1);
  const Points one = search(space, X, C, 1).peaks, three = search(space, X, C, 3).peaks;
  expect_near("whether the bits are equal",
              one.size() == three.size() && one.thetas == three.thetas, 1, 0);
}

// Checks the refit and the slide on |x|. A unit of slope 1 has the norm 2e, so under the squared
// loss the optimum falls short of the targets at -1 and 1 by 2e * lam.
void fit() {
  const Space space = space_of(1, {1}, "relu");
  const double lam = 0.01, half = std::sqrt(0.5), cost = 2 * std::numbers::e * lam;
  const Matrix Y = kCorner.cwiseAbs(), zeros = Matrix::Zero(3, 1);
  const auto loss = loss_named("squared", Y, Vector::Ones(3), 0, zeros, {zeros, 0});
  Atoms atoms{Matrix{{half, 0, half, 0}, {-half, 0, half, 0}}, Vector::Zero(2), RowVector::Zero(1)};
  Control control(1);
  Workspace workspace(space, kCorner);
  const Problem problem{workspace.observations(), *loss, lam, true};
  refit(problem, atoms, 5, 1e-12, workspace, control);
  slide(problem, atoms, {20, 0, 1e-9, false}, control);
  const Matrix Z =
      Expansion(space, atoms.thetas, atoms.coefficients, atoms.intercept)(kCorner, control);
  expect_near("f(1)", Z(2), 1 - cost, 1e-6);
  expect_near("f(0)", Z(1), 2 * cost, 1e-6);
}

void proof() {
  Control control(2);
  for (const double share : {0.999, 1.001}) {
    const double level = share * kCornerPeak;
    const Space space = space_of(1, {1}, "relu");
    const Verdict verdict =
        decide(space, kCorner, kCornerDual, level, 0.9999 * level, 10000, control);
    expect_near("whether it is proved", verdict.proved, share > 1, 0);
  }
}

void arguments() {
  const Space space = space_of(1, {1}, "relu");
  const Matrix theta = Matrix::Ones(1, 4), wide = Matrix::Ones(3, 2);
  Matrix out(1, 3);
  Control control(1);
  const std::function<void()> calls[] = {
      [] { space_of(0, {1}, "relu"); },
      [] { space_of(1, {-1}, "relu"); },
      [&] { kernel(space, wide, theta, out, control); },
      [&] { kernel(space, kCorner, wide, out, control); },
      [&] { kernel(space, kCorner.topRows(2), theta, out, control); },
      [&] { Expansion(space, theta, Vector::Ones(2), RowVector::Zero(1)); },
      [&] { Expansion(space, theta, Vector::Ones(1), RowVector::Zero(1))(wide, control); },
      [&] { search(space, wide, kCornerDual, 1); },
      [&] { search(space, kCorner, wide, 1); },
      [&] { search(space, kCorner, kCornerDual * NAN, 1); },
      [&] {
        const Persistence persistence{1, 1, 0.01, 1};
        PeakFinder(space, kCorner)
            .find(kCornerDual, {}, {0, 64, 0.2, 1e-8}, persistence, 7, control);
      },
      [&] { Ramps(Indices::Zero(1), Vector::Zero(1), Vector::Zero(1), wide, wide, wide, 1); },
      [&] { Ramps(Indices::Zero(3), Vector::Zero(3), Vector::Zero(3), kCorner, wide, wide, 1); },
      [&] { decide(space, kCorner, wide, 1, 1, 1, control); },
  };
  for (const auto& call : calls) {
    try {
      call();
      expect_near("whether call " + std::to_string(&call - calls) + " is refused", 0, 1, 0);
    } catch (const std::invalid_argument&) {
    }
  }
}

}  // namespace

int main(int count, char** words) {
  const std::map<std::string, void (*)()> tests = {
      {"activations", activations}, {"gradient", gradient}, {"peak", peak},
      {"threads", threads},         {"refit", fit},         {"proof", proof},
      {"arguments", arguments},
  };
  tests.at(count > 1 ? words[1] : "")();
  return failures > 0;
}
