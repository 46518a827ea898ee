#include "rkbs/search/sample.hpp"

#include <Eigen/Cholesky>
#include <numeric>

#include "rkbs/search/random.hpp"

namespace rkbs {
namespace {

constexpr Index kWhitenedInputs = 512;  // beyond this, whitening costs more than the search
constexpr Index kMostAnchors = 8;

class Sampler {
 public:
  Sampler(const Space& space, const Matrix& X, const Matrix& anchors)
      : space_(space), X_(X), anchors_(anchors) {
    const Weight& weight = *space.weight;
    layer_norm_ = std::sqrt(weight.best_output((space.depth() - 1) * weight.best_output(0)));
    Matrix centred = X.rowwise() - X.colwise().mean();
    spread_ = centred.colwise().norm().transpose() / std::sqrt(X.rows());
    spread_ = (spread_.array() > 1e-30).select(spread_, 1.0);
    if (X.cols() > kWhitenedInputs) return;
    centred *= (spread_ * std::sqrt(X.rows())).cwiseInverse().asDiagonal();
    Eigen::MatrixXd correlation = centred.transpose() * centred;
    correlation.diagonal().array() += 1e-4;
    root_ = correlation.llt().matrixU();
  }

  void fresh(Random& random, Vector& theta) const {
    theta.setZero();
    std::vector<int> original(space_.inputs());
    std::iota(original.begin(), original.end(), 0);
    for (int l = 0; l < space_.depth(); ++l) original = draw_layer(l, original, random, theta);
  }

  void mutate(const Matrix& parents, Random& random, Vector& theta) const {
    space_.to_inner(parents.row(random.below(parents.rows())).data(), theta.data());
    if (space_.depth() == 1) return;
    const double kind = space_.layers[0].out > 1 ? random.uniform() : 1;
    if (kind < (space_.rectified() ? 0.4 : 0.15)) return replace_unit(parents, random, theta);
    const double size = random.log_uniform(random.chance(0.1) ? 1e-4 : 0.05, 1);
    Vector noise(theta.size());
    fresh(random, noise);
    if (kind < 0.7) return turn_unit(size, noise, random, theta);
    theta += size * noise;
    if (space_.rectified() && random.chance(0.2)) {
      const Layer& layer = space_.layers[random.below(space_.depth() - 1)];
      theta.segment(layer.row(random.below(layer.out)), layer.stride()) *= -1;
    }
  }

 private:
  // Peaks seldom use a layer's whole width. With a rectifier the spare units are zero. With any
  // other activation they are copies, since many small units cost less than one large one.
  // `inputs` gives the original of each input, and the result that of each unit.
  std::vector<int> draw_layer(int l, const std::vector<int>& inputs, Random& random,
                              Vector& theta) const {
    const Layer& layer = space_.layers[l];
    const bool hidden = l + 1 < space_.depth(), smooth = hidden && !space_.rectified();
    int distinct = layer.out;
    if (hidden && random.chance(smooth ? 0.85 : 0.5)) {
      distinct = smooth && random.chance(0.6) ? 1 : 1 + random.below(layer.out);
    }
    Eigen::Map<Matrix> block(&theta[layer.offset], layer.out, layer.stride());
    std::vector<int> originals(layer.out);
    for (int unit = 0; unit < layer.out; ++unit) {
      originals[unit] = unit < distinct || !smooth ? unit : random.below(distinct);
      draw_unit(l, unit, unit < distinct ? 1 : 0.03, inputs, random, theta);
      if (originals[unit] != unit) block.row(unit) += block.row(originals[unit]);
    }
    block *= (smooth ? random.log_uniform(0.4, 2) : 1) * layer_norm_ / block.norm();
    return originals;
  }

  // Jitters one first-layer unit together with its copies.
  void turn_unit(double size, const Vector& noise, Random& random, Vector& theta) const {
    const Layer& first = space_.layers[0];
    Eigen::Map<Matrix> block(theta.data(), first.out, first.stride());
    const RowVector chosen = block.row(random.below(first.out)).normalized();
    const RowVector push = size * noise.head(first.stride()).normalized();
    for (auto row : block.rowwise()) {
      const double along = row.dot(chosen);
      if (std::abs(along) > 0.95 * row.norm()) row += along * push;
    }
  }

  // Puts a new first-layer unit, or another parent's, in the place of one of theta's.
  void replace_unit(const Matrix& parents, Random& random, Vector& theta) const {
    const Layer &first = space_.layers[0], &second = space_.layers[1];
    const int unit = random.below(first.out);
    auto row = theta.segment(first.row(unit), first.stride());
    const double norm = layer_norm_ / std::sqrt(first.out) * random.log_uniform(0.3, 1.2);
    draw_unit(0, unit, norm, {}, random, theta);
    if (random.chance(0.5)) {
      Vector donor(theta.size());
      space_.to_inner(parents.row(random.below(parents.rows())).data(), donor.data());
      row = 0.01 * row + donor.segment(first.row(random.below(first.out)), first.stride());
    }
    for (int o = 0; o < second.out; ++o) theta[second.row(o) + unit] = 0.5 * norm * random.bell();
  }

  // A unit of the given norm whose pre-activation vanishes near a random row.
  void draw_unit(int l, int unit, double norm, const std::vector<int>& inputs, Random& random,
                 Vector& theta) const {
    const Layer& layer = space_.layers[l];
    auto row = theta.segment(layer.row(unit), layer.stride());
    auto w = row.head(layer.in);
    for (double& entry : w) entry = random.bell();
    if (l == 0) {
      shape_direction(random, w);
    } else {  // at a peak, a unit's outgoing weights are in proportion to its incoming ones
      const Layer& below = space_.layers[l - 1];
      for (int i = 0; i < layer.in; ++i) {
        const double size = theta.segment(below.row(i), below.stride()).norm();
        w[i] = inputs[i] != i ? w[inputs[i]] : size * (w[i] + std::copysign(1.0, w[i]));
      }
    }
    const bool anchored = l == 0 && anchors_.rows() > 0 && random.chance(0.5);
    const Vector input =
        anchored ? anchor(random, w) : layer_input(l, theta, random.below(X_.rows()));
    // Never exactly on it, where g would have no gradient.
    const double offset =
        random.chance(0.25) ? random.log_uniform(0.1, 1) : random.log_uniform(1e-3, 0.03);
    row[layer.in] =
        -w.dot(input) + std::copysign(offset, random.bell()) * w.norm() * (l == 0 ? 1 : 0.5);
    row *= norm / row.norm();
  }

  void shape_direction(Random& random, Eigen::Ref<Vector> w) const {
    const double kind = random.uniform();
    if (kind < 0.35) {
      const Index kept = random.below(w.size());
      const double density = random.log_uniform(0.5, w.size()) / w.size();
      for (Index i = 0; i < w.size(); ++i) w[i] *= i == kept || random.chance(density) ? 1 : 0.01;
    } else if (kind < 0.7 && root_.size() > 0) {
      root_.triangularView<Eigen::Upper>().solveInPlace(w);
    }
    if (random.chance(0.7)) w = w.cwiseQuotient(spread_);
  }

  // Returns an anchor, and turns w until its hyperplane through that one nearly holds a few more.
  // A rectifier's narrowest peaks are where its kink passes through several such rows.
  Vector anchor(Random& random, Eigen::Ref<Vector> w) const {
    const auto draw = [&] { return anchors_.row(random.below(anchors_.rows())).transpose(); };
    const Vector first = draw(), free = w;
    std::vector<Vector> edges;
    for (Index more = random.below(std::min(w.size(), kMostAnchors)); more > 0; --more) {
      Vector edge = draw() - first;
      for (const Vector& other : edges) edge -= edge.dot(other) * other;
      edges.push_back(edge.norm() > 1e-9 * spread_.norm() ? edge.normalized() : Vector(0 * edge));
      w -= w.dot(edges.back()) * edges.back();
    }
    w += 0.003 * free;
    return first;
  }

  Vector layer_input(int l, const Vector& theta, Index row) const {
    Vector values = X_.row(row);
    for (int k = 0; k < l; ++k) {
      const Layer& layer = space_.layers[k];
      const Eigen::Map<const Matrix> block(&theta[layer.offset], layer.out, layer.stride());
      values = (block.leftCols(layer.in).lazyProduct(values) + block.col(layer.in)).eval();
      for (double& z : values) z = activate(space_.activation, z).value;
    }
    return values;
  }

  const Space& space_;
  const Matrix &X_, &anchors_;
  double layer_norm_;
  Vector spread_;         // the inputs' standard deviations
  Eigen::MatrixXd root_;  // Cholesky factor of their correlations
};

}  // namespace

Matrix sample(const Space& space, const Matrix& X, const Origins& origins, std::uint64_t key,
              Index first, Index count, Control& control) {
  const Sampler sampler(space, X, origins.anchors);
  Matrix thetas(count, space.parameters());
  control.for_ranges(count, 64, [&](Index begin, Index end) {
    Vector theta(space.parameters());
    for (Index i = begin; i < end; ++i) {
      Random random(key, first + i);
      const bool mutated = origins.parents.rows() > 0 && (first + i) / origins.run % 2 == 1;
      mutated ? sampler.mutate(origins.parents, random, theta) : sampler.fresh(random, theta);
      space.to_outer(theta.data(), thetas.row(i).data());
    }
  });
  return thetas;
}

}  // namespace rkbs
