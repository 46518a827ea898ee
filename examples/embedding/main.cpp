// The core without Python: the kernel, the peaks of a dual function, and a function made of them.
#include <cstdio>
#include <rkbs/network/expansion.hpp>
#include <rkbs/network/kernel.hpp>
#include <rkbs/search/finder.hpp>

int main() {
  using namespace rkbs;
  const Space space(2, {4, 1}, 1, activation_named("tanh", 0), std::make_shared<Gaussian>(3));
  const Matrix X = Matrix::Random(200, 2);
  const Matrix Y = X.col(0).cwiseProduct(X.col(1));
  Control control(2);  // threads

  const SearchBudget budget{.starts = 1024, .finalists = 64, .height = 1, .accuracy = 1e-6};
  const Points peaks = PeakFinder(space, X).find(Y, {}, budget, {}, 0, control).peaks;
  std::printf("%td peaks, the highest %.6f\n", peaks.size(), peaks.highest());

  const Matrix theta = peaks.thetas.topRows(1);
  Matrix values(1, X.rows());
  kernel(space, X, theta, values, control);
  const double height = (values * Y).value();
  std::printf("from the kernel: %.6f\n", height);

  // The multiple of that atom which is closest to Y.
  const Vector coefficient = Vector::Constant(1, height / values.squaredNorm());
  const Expansion f(space, theta, coefficient, RowVector::Zero(1));
  const double left = (Y - f(X, control)).squaredNorm() / Y.squaredNorm();
  std::printf("one atom leaves %.0f%% of the squares\n", 100 * left);
  return left < 1 && std::abs(height / peaks.highest() - 1) < 1e-9 ? 0 : 1;
}
