#include "rkbs/search/sample.hpp"

#include <numeric>

#include "rkbs/base/dense.hpp"

namespace rkbs {
namespace {

struct Span {
  double low, high;  // of a log-uniform draw
};

// Fresh starts. Each kind finds peaks that the others miss, so the chances are broad, not tuned.
constexpr double kNarrowLayer = 0.5;   // peaks of a rectifier seldom use a layer's whole width
constexpr double kCopiedUnits = 0.85;  // those of a smooth activation repeat a few units,
constexpr double kOneOriginal = 0.6;   // and mostly a single one
constexpr double kTrace = 0.03;  // the size of a spare unit, which at zero would have no gradient
constexpr Span kSmoothNorm{0.4, 2};  // a smooth unit may be nearly linear or saturated
constexpr double kSparse = 0.35, kWhitened = 0.35;  // directions; the others are isotropic
constexpr double kStandardised = 0.7;   // the chance that a direction ignores the inputs' units
constexpr double kAnchored = 0.5;       // or that a hyperplane holds several rows that matter
constexpr Index kMostAnchors = 8;       // more are hardly ever the right ones together
constexpr double kAnchorSlack = 0.003;  // keeps those rows just off it, where g has a gradient
constexpr Span kOffset{1e-3, 0.1};      // of a hyperplane from its row, which is never 0 either

constexpr Index kMostChosen = 8;  // inputs of a sparse point: with more, its slope is mostly noise

// Mutations.
constexpr double kReplaceKinked = 0.4, kReplaceSmooth = 0.15;  // copies make one unit matter less
constexpr Span kJitter{0.03, 1};   // against a fresh start: from the next kink to another family
constexpr double kFlip = 0.2;      // relu(-z) differs from relu(z) by a linear term alone
constexpr double kMirrored = 0.1;  // inputs that interact make a peak for each of their signs
constexpr double kBorrowed = 0.5;  // the chance that a new unit is another parent's
constexpr Span kNewUnitNorm{0.3, 1.2};  // against an even share of its layer

constexpr Index kWhitenedInputs = 512;    // beyond this, whitening costs more than the search
constexpr Index kWhiteningRows = 4096;    // enough to estimate the correlations
constexpr double kWhiteningRidge = 1e-4;  // for inputs that depend on each other
constexpr Index kStartsInTask = 32;       // tens of microseconds

}  // namespace

// One start, in the inner order.
class Sampler::Draw {
 public:
  Draw(const Sampler& sampler, const Origins& origins, Random random)
      : from_(sampler), space_(sampler.space_), origins_(origins), random_(random) {}

  Vector fresh() {
    Vector theta = Vector::Zero(space_.parameters());
    std::vector<int> originals(space_.inputs());
    std::iota(originals.begin(), originals.end(), 0);
    for (int l = 0; l < space_.depth(); ++l) originals = draw_layer(l, originals, theta);
    return theta;
  }

  Vector mutation() {
    Vector theta = parent();
    if (space_.depth() == 1) return theta;
    if (random_.chance(kMirrored)) mirror_input(theta);
    const double replacing = space_.rectified() ? kReplaceKinked : kReplaceSmooth;
    space_.layers[0].out > 1 && random_.chance(replacing) ? replace_unit(theta) : jitter(theta);
    return theta;
  }

 private:
  double within(Span span) { return random_.log_uniform(span.low, span.high); }

  static Eigen::VectorBlock<Vector> unit_of(Vector& theta, const Layer& layer, Index unit) {
    return theta.segment(layer.row(unit), layer.stride());
  }

  Vector parent() {
    Vector theta(space_.parameters());
    const Matrix& parents = origins_.parents;
    space_.to_inner(parents.row(random_.below(parents.rows())).data(), theta.data());
    return theta;
  }

  void jitter(Vector& theta) {
    const double size = within(kJitter);
    theta += size * fresh();
    if (!space_.rectified() || !random_.chance(kFlip)) return;
    const Layer& layer = space_.layers[random_.below(space_.depth() - 1)];
    unit_of(theta, layer, random_.below(layer.out)) *= -1;
  }

  // Reverses an input that matters to theta.
  void mirror_input(Vector& theta) {
    const Layer& first = space_.layers[0];
    Eigen::Map<Matrix> block(theta.data(), first.out, first.stride());
    double mass = random_.uniform() * block.leftCols(first.in).squaredNorm();
    Index input = 0;
    while (input + 1 < first.in && (mass -= block.col(input).squaredNorm()) > 0) ++input;
    block.col(input) *= -1;
  }

  // Puts a new first-layer unit, or another parent's, in the place of one of theta's.
  void replace_unit(Vector& theta) {
    const Layer &first = space_.layers[0], &second = space_.layers[1];
    const int unit = random_.below(first.out);
    const double norm =
        space_.stretch[0] * from_.layer_norm_ / std::sqrt(first.out) * within(kNewUnitNorm);
    draw_unit(0, unit, norm, {}, theta);
    if (random_.chance(kBorrowed)) {
      Vector donor = parent();
      unit_of(theta, first, unit) *= kTrace;
      unit_of(theta, first, unit) += unit_of(donor, first, random_.below(first.out));
    }
    for (int o = 0; o < second.out; ++o) theta[second.row(o) + unit] = norm / 2 * random_.bell();
  }

  // With a rectifier a peak's spare units are zero. With any other activation they are copies,
  // since many small units cost less than one large one. `inputs` gives the original of each input,
  // and the result that of each unit.
  std::vector<int> draw_layer(int l, const std::vector<int>& inputs, Vector& theta) {
    const Layer& layer = space_.layers[l];
    const bool hidden = l + 1 < space_.depth(), smooth = hidden && !space_.rectified();
    int distinct = layer.out;
    if (hidden && random_.chance(smooth ? kCopiedUnits : kNarrowLayer)) {
      distinct = smooth && random_.chance(kOneOriginal) ? 1 : 1 + random_.below(layer.out);
    }
    std::vector<int> originals(layer.out);
    for (int unit = 0; unit < layer.out; ++unit) {
      const int original = originals[unit] =
          unit < distinct || !smooth ? unit : random_.below(distinct);
      draw_unit(l, unit, unit < distinct ? 1 : kTrace, inputs, theta);
      if (original != unit) unit_of(theta, layer, unit) += unit_of(theta, layer, original);
    }
    auto block = theta.segment(layer.offset, layer.size());
    block *= (smooth ? within(kSmoothNorm) : 1) * from_.layer_norm_ /
             block.cwiseQuotient(space_.stretch.segment(layer.offset, layer.size())).norm();
    return originals;
  }

  // A unit of the given norm whose pre-activation vanishes near a random row.
  void draw_unit(int l, int unit, double norm, const std::vector<int>& inputs, Vector& theta) {
    const Layer& layer = space_.layers[l];
    auto row = unit_of(theta, layer, unit);
    auto w = row.head(layer.in);
    for (double& entry : w) entry = random_.bell();
    if (l == 0) origins_.sparse ? choose_inputs(w) : shape_direction(w);
    // At a peak, a unit's outgoing weights are in proportion to its incoming ones.
    for (int i = 0; i < layer.in && l > 0; ++i) {
      const double size = unit_of(theta, space_.layers[l - 1], i).norm();
      w[i] = inputs[i] != i ? w[inputs[i]] : size * (w[i] + std::copysign(1.0, w[i]));
    }
    const bool anchored = l == 0 && origins_.emphasis.size() > 0 && random_.chance(kAnchored);
    const Vector input = anchored ? anchor(w) : layer_input(l, theta);
    const double offset = within(kOffset);
    const double input_size = l == 0 ? 1 : 0.5;  // a hidden unit's values are about half as large
    row[layer.in] = -w.dot(input) + std::copysign(offset, random_.bell()) * w.norm() * input_size;
    // A bias that the weight hardly allows would leave nothing of the rest.
    row[layer.in] *=
        std::min(1.0, space_.stretch[layer.offset + layer.in] / space_.stretch[layer.offset]);
    row *= norm / row.norm();
  }

  void shape_direction(Eigen::Ref<Vector> w) {
    const double kind = random_.uniform();
    if (kind < kSparse) {
      const Index kept = random_.below(w.size());
      const double density = random_.log_uniform(0.5, w.size()) / w.size();
      for (Index i = 0; i < w.size(); ++i)
        w[i] *= i == kept || random_.chance(density) ? 1 : kTrace / 3;
    } else if (kind < kSparse + kWhitened && from_.root_.size() > 0) {
      solve_upper(from_.root_, w);
    }
    if (random_.chance(kStandardised)) w = w.cwiseQuotient(from_.spread_);
  }

  void choose_inputs(Eigen::Ref<Vector> w) {
    w.setZero();
    for (Index count = 2 + random_.below(kMostChosen - 1); count > 0; --count) {
      const Index i = random_.below(w.size());
      w[i] = std::copysign(1 / from_.spread_[i], random_.bell());
    }
  }

  Vector emphasised_row() {
    const Vector& sums = origins_.emphasis;
    const double mass = random_.uniform() * sums[sums.size() - 1];
    return from_.X_.row(std::lower_bound(sums.begin(), sums.end(), mass) - sums.begin());
  }

  // Returns a row that matters, and turns w until its hyperplane through that one nearly holds a
  // few more. A rectifier's narrowest peaks are where its kink passes through several such rows.
  Vector anchor(Eigen::Ref<Vector> w) {
    constexpr double kDependent = 1e-9;  // what is left of an edge that the others already span
    const Vector first = emphasised_row(), free = w;
    std::vector<Vector> edges;
    for (Index more = random_.below(std::min(w.size(), kMostAnchors)); more > 0; --more) {
      Vector edge = emphasised_row() - first;
      for (const Vector& other : edges) edge -= edge.dot(other) * other;
      if (edge.norm() <= kDependent * from_.spread_.norm()) continue;
      edges.push_back(edge.normalized());
      w -= w.dot(edges.back()) * edges.back();
    }
    w += kAnchorSlack * free;
    return first;
  }

  // What layer l sees of a random row.
  Vector layer_input(int l, const Vector& theta) {
    Vector values = from_.X_.row(random_.below(from_.X_.rows()));
    for (int k = 0; k < l; ++k) {
      const Layer& layer = space_.layers[k];
      const Eigen::Map<const Matrix> block(&theta[layer.offset], layer.out, layer.stride());
      values = (block.leftCols(layer.in).lazyProduct(values) + block.col(layer.in)).eval();
      for (double& z : values) z = activate(space_.activation, z).value;
    }
    return values;
  }

  const Sampler& from_;
  const Space& space_;
  const Origins& origins_;
  Random random_;
};

Sampler::Sampler(const Space& space, const Matrix& X) : space_(space), X_(X) {
  constexpr double kConstant = 1e-30;  // a spread whose inverse would overflow single precision
  const Weight& weight = *space.weight;
  layer_norm_ = std::sqrt(weight.best_output((space.depth() - 1) * weight.best_output(0)));
  const Index stride = ceil_div(X.rows(), kWhiteningRows);
  Matrix rows = X(Eigen::seq(0, X.rows() - 1, stride), Eigen::all);
  rows.rowwise() -= rows.colwise().mean().eval();
  rows /= std::sqrt(rows.rows());
  spread_ = rows.colwise().norm().transpose();
  spread_ = (spread_.array() > kConstant).select(spread_, 1.0);
  if (X.cols() > kWhitenedInputs) return;
  rows *= spread_.cwiseInverse().asDiagonal();
  const Matrix columns = rows.transpose();
  root_ = kWhiteningRidge * Matrix::Identity(X.cols(), X.cols());
  add_outer(root_, 1, columns, columns);
  Control serial(1);
  factorise(root_, 0, serial);
}

Matrix Sampler::operator()(const Origins& origins, std::uint64_t key, Index first, Index count,
                           Control& control) const {
  Matrix thetas(count, space_.parameters());
  control.for_ranges(count, kStartsInTask, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      Draw draw(*this, origins, Random(key, first + i));
      const bool mutated = origins.parents.rows() > 0 && (first + i) / origins.run % 2 == 1;
      space_.to_outer((mutated ? draw.mutation() : draw.fresh()).data(), thetas.row(i).data());
    }
  });
  return thetas;
}

}  // namespace rkbs
