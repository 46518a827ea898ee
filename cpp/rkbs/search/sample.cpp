#include "rkbs/search/sample.hpp"

#include <numeric>
#include <optional>

#include "rkbs/base/dense.hpp"
#include "rkbs/network/cone.hpp"

namespace rkbs {
namespace {

struct Span {
  double low, high;  // the limits of a log-uniform distribution
};

// The constants for fresh starts. Each kind of start finds peaks that the others miss, so the
// chances are chosen to cover all kinds and are not tuned.
//
// The chance that a rectifier layer uses a random number of its units, and leaves the rest spare.
// The peaks of a rectifier seldom use a layer's whole width.
constexpr double kNarrowLayer = 0.5;
// The chance that a smooth layer consists of copies of a few units, as it does at peaks.
constexpr double kCopiedUnits = 0.85;
// The chance that a layer of copies is made to have a single original, which is the usual case at a
// peak.
constexpr double kOneOriginal = 0.6;
// The norm of a spare unit, relative to a unit in use. At zero it would have no gradient.
constexpr double kSpareNorm = 0.03;
// The range of a random factor on a smooth layer's norm. At a peak, a smooth unit may be anything
// from nearly linear to saturated.
constexpr Span kSmoothNorm{0.4, 2};
// The chances that a first-layer unit has a sparse or a whitened direction. The rest are isotropic.
constexpr double kSparse = 0.35, kWhitened = 0.35;
// The chance that a first-layer hyperplane is anchored, which means that it passes through rows
// that are drawn by Origins::emphasis.
constexpr double kAnchored = 0.5;
// The most anchor rows of one hyperplane. A larger set is hardly ever the right one.
constexpr Index kMostAnchors = 8;
// The share of the original direction that is added back after anchoring. It keeps the anchor rows
// just off the hyperplane, where g has a gradient.
constexpr double kAnchorSlack = 0.003;
// The range of the pre-activation at the row that a hyperplane is drawn through, as a share of the
// pre-activations' spread. It excludes 0, so that this row too is just off the kink.
constexpr Span kOffset{1e-3, 0.1};

// On inputs in raw units, a unit's variation over the data can be tiny beside its bias. Peaks then
// also have units that are active on every row, which share the inputs' offset with the next layer.
// A unit whose spread is below the share kTinySpread of its norm is drawn as such a unit with the
// chance kAlwaysActive.
constexpr double kTinySpread = 0.1;
constexpr double kAlwaysActive = 0.3;
// The chance that a start ignores where the data lie. Such starts lead to the largest atoms of all,
// which are nearly linear and have biases no larger than their weights. Few are needed, because
// these peaks are broad.
constexpr double kIgnoresData = 0.06;
// The chance that a smooth layer is scaled down, if its units would act as step functions on the
// data.
constexpr double kFlattened = 0.6;

// The norms of starts extend to where a bound on the size of an atom has fallen to this share of
// its maximum. Under a heavy-tailed weight, g can peak far beyond the norm that suits small layers.
constexpr double kFarShare = 0.5;
// The most doublings of the usual norm. A peak further out would be lost in rounding error.
constexpr int kMostDoublings = 20;

// The most inputs that a sparse unit draws. With more, the gradient at the point is mostly noise.
constexpr Index kMostChosen = 8;

// The chance that a first-layer unit of a monotone space is drawn with zero weights on the oriented
// inputs. Such a unit may have outgoing weights of any sign, but no climb reaches one by itself.
// With this chance, about half of the starts of four units have one.
constexpr double kUnoriented = 0.15;

// The constants for mutations.
//
// The chance that a mutation replaces a first-layer unit instead of adding noise. Rare peaks are
// new combinations of known units.
constexpr double kReplaced = 0.4;
// The range of the noise's size, relative to a fresh start. The smallest noise reaches the next
// kink, and the largest reaches another family of peaks.
constexpr Span kJitter{0.03, 1};
// The chance that adding noise also negates one rectifier unit. This is a small change, because
// relu(-z) differs from relu(z) only by a linear term.
constexpr double kFlip = 0.2;
// The chance that a mutation mirrors one input. Inputs that interact make a peak for each choice of
// their signs.
constexpr double kMirrored = 0.1;
// The chance that a replacement unit is copied from a random parent.
constexpr double kBorrowed = 0.5;
// The range of a replacement unit's norm, relative to a unit's norm in a layer of equal units.
constexpr Span kNewUnitNorm{0.3, 1.2};

// The most inputs for which whitened directions are drawn. With more, whitening would cost more
// than the search.
constexpr Index kWhitenedInputs = 512;
// The most rows from which the inputs' correlations are estimated. This many are enough.
constexpr Index kWhiteningRows = 4096;
// The ridge on the correlation matrix, which is singular if the inputs are linearly dependent.
constexpr double kWhiteningRidge = 1e-4;
// The most starts in one thread's task. Drawing them takes tens of microseconds.
constexpr Index kStartsInTask = 32;
// The most parameters in the starts of a task. Large starts take milliseconds, so a task has fewer.
constexpr Index kParametersInTask = 1 << 16;

// Returns the largest power of two by which a hidden layer's usual norm can be multiplied while
// atoms stay large, as kFarShare defines that. On inputs of small spread, a smooth unit must have a
// large norm before it is nonlinear on the data.
double farthest_factor(const Space& space, double usual_norm, double least_gain) {
  const double usual_square = (space.depth() - 1) * usual_norm * usual_norm;
  double highest = -std::numeric_limits<double>::infinity(), farthest = 1;
  for (int doublings = 0; doublings <= kMostDoublings; ++doublings) {
    const double factor = std::ldexp(1.0, doublings);
    const double bend = space.rectified() ? 1 : std::min(1.0, factor * usual_norm * least_gain);
    const double log_size = space.hidden_growth() * std::log(factor) + std::log(bend) +
                            space.weight->log_profile(factor * factor * usual_square);
    highest = std::max(highest, log_size);
    if (log_size >= highest + std::log(kFarShare)) farthest = factor;
  }
  return farthest;
}

}  // namespace

// The drawing of one start, with its own random stream. Every theta here is in the inner order.
class Sampler::Draw {
 public:
  Draw(const Sampler& sampler, const Origins& origins, Random random)
      : from_(sampler), space_(sampler.space_), origins_(origins), random_(random) {}

  Vector fresh() {
    Vector theta = Vector::Zero(space_.parameters());
    std::vector<int> originals(space_.inputs());
    std::iota(originals.begin(), originals.end(), 0);
    const double norm = from_.layer_radius_ * within({1, from_.farthest_});
    ignores_data_ = !gain_ && !origins_.sparse && random_.chance(kIgnoresData);
    Moments input = from_.moments_;
    for (int l = 0; l < space_.depth(); ++l) {
      originals = draw_layer(l, norm, input, originals, theta);
      if (l + 1 == space_.depth()) break;
      input = activated_moments(space_, preactivation_moments(space_.layers[l], theta, input));
    }
    return theta;
  }

  // Returns a mutation of a random parent. The mutation acts on a centred theta (see `centre`), so
  // that a change in one layer leaves the kinks of the later layers among the data.
  Vector mutation() {
    Vector theta = parent();
    if (space_.depth() == 1) return theta;
    inherit_gain(theta);
    centre(theta);
    if (random_.chance(kMirrored)) mirror_input(theta);
    space_.layers[0].out > 1 && random_.chance(kReplaced) ? replace_unit(theta) : jitter(theta);
    uncentre(theta);
    return theta;
  }

  // Maps a start into the cone of a monotone space, while keeping its kinks among the data. In any
  // other space, the start is returned as it is.
  Vector taken_into_cone(Vector theta) {
    if (!space_.is_monotone()) return theta;
    centre(theta);
    const Layer& first = space_.layers[0];
    const bool has_free_input = std::ranges::count(space_.monotone, 0) > 0;
    for (int unit = 0; unit < first.out && has_free_input && space_.depth() > 1; ++unit) {
      if (!random_.chance(kUnoriented)) continue;
      for (int i = 0; i < first.in; ++i) {
        if (space_.monotone[i] != 0) theta[first.row(unit) + i] = 0;
      }
    }
    reflect_into_cone(space_, theta);
    uncentre(theta);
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

  // `centre` replaces the bias of each hidden unit by the centre of its pre-activations on the
  // data. `uncentre` is the inverse.
  void centre(Vector& theta) { exchange_biases(theta, true); }
  void uncentre(Vector& theta) { exchange_biases(theta, false); }

  void exchange_biases(Vector& theta, bool centring) {
    Moments input = from_.moments_;
    for (int l = 0; l + 1 < space_.depth(); ++l) {
      const Layer& layer = space_.layers[l];
      Moments z = preactivation_moments(layer, theta, input);
      for (int unit = 0; unit < layer.out; ++unit) {
        double& entry = theta[layer.row(unit) + layer.in];
        const double weighted_inputs = z.centre[unit] - entry;
        if (!centring) z.centre[unit] = entry;
        entry += centring ? weighted_inputs : -weighted_inputs;
      }
      if (l + 2 < space_.depth()) input = activated_moments(space_, z);
    }
  }

  // Makes new first-layer units take the gain (see GainRange) of a random first-layer unit of
  // theta. With inputs in mixed units, any other gain would either swamp theta or have no effect on
  // it.
  void inherit_gain(Vector& theta) {
    const Layer& first = space_.layers[0];
    const int row = first.row(random_.below(first.out));
    const double norm = space_.norm_of(theta, row, first.stride());
    const double spread = theta.segment(row, first.in).cwiseProduct(from_.moments_.spread).norm();
    if (norm > 0) gain_ = std::max(spread / norm, from_.gains_.least);
  }

  // Adds a random multiple of a fresh start to a centred theta, and sometimes negates a rectifier
  // unit.
  void jitter(Vector& theta) {
    const double size = within(kJitter);
    Vector noise = fresh();
    centre(noise);
    theta += size * noise;
    if (!space_.rectified() || !random_.chance(kFlip)) return;
    const Layer& layer = space_.layers[random_.below(space_.depth() - 1)];
    unit_of(theta, layer, random_.below(layer.out)) *= -1;
  }

  // Negates the weights of one input, which is drawn in proportion to the sum of their squares.
  void mirror_input(Vector& theta) {
    const Layer& first = space_.layers[0];
    Eigen::Map<Matrix> block(theta.data(), first.out, first.stride());
    double mass = random_.uniform() * block.leftCols(first.in).squaredNorm();
    Index input = 0;
    while (input + 1 < first.in && (mass -= block.col(input).squaredNorm()) > 0) ++input;
    block.col(input) *= -1;
  }

  // Replaces a random first-layer unit of a centred theta by a new unit or by a unit of a random
  // parent, and draws its outgoing weights again.
  void replace_unit(Vector& theta) {
    const Layer &first = space_.layers[0], &second = space_.layers[1];
    const int unit = random_.below(first.out);
    const double norm = space_.parameter_scales[0] * from_.layer_radius_ / std::sqrt(first.out) *
                        within(kNewUnitNorm);
    draw_unit(0, unit, norm, from_.moments_, {}, theta);
    auto replaced = unit_of(theta, first, unit);
    replaced[first.in] += replaced.head(first.in).dot(from_.moments_.centre);
    if (random_.chance(kBorrowed)) {
      Vector donor = parent();
      centre(donor);
      replaced = kSpareNorm * replaced + unit_of(donor, first, random_.below(first.out));
    }
    for (int o = 0; o < second.out; ++o) theta[second.row(o) + unit] = norm / 2 * random_.bell();
  }

  // Draws layer l of theta, with about the given norm.
  //
  // At a peak, a rectifier's spare units are zero. With any other activation they are copies of
  // other units, because many small units cost less than one large unit. `inputs[i]` is the number
  // of the input that input i is a copy of, or i itself. The result says this of the layer's own
  // units.
  std::vector<int> draw_layer(int l, double norm, const Moments& input,
                              const std::vector<int>& inputs, Vector& theta) {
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
      draw_unit(l, unit, unit < distinct ? 1 : kSpareNorm, input, inputs, theta);
      if (original != unit) unit_of(theta, layer, unit) += unit_of(theta, layer, original);
    }
    auto block = theta.segment(layer.offset, layer.size());
    block *= (smooth ? within(kSmoothNorm) : 1) * norm /
             space_.norm_of(theta, layer.offset, layer.size());
    // On inputs with a large spread, a smooth unit of the usual norm acts as a step function, and
    // gives the climb no slope to follow. Such a layer is sometimes scaled down.
    const double spread = smooth ? preactivation_moments(layer, theta, input).spread.maxCoeff() : 0;
    const double sloping = kScaleSlack * kSmoothNorm.high * norm * space_.weight_scale(layer);
    if (spread > sloping && !ignores_data_ && random_.chance(kFlattened)) {
      block *= within({sloping / spread / (kScaleSlack * kScaleSlack), 1});
    }
    return originals;
  }

  // Draws one unit with the given norm. In most draws, its pre-activation is nearly zero at a
  // random row.
  void draw_unit(int l, int unit, double norm, const Moments& input, const std::vector<int>& inputs,
                 Vector& theta) {
    const Layer& layer = space_.layers[l];
    auto row = unit_of(theta, layer, unit);
    auto w = row.head(layer.in);
    for (double& entry : w) entry = random_.bell();
    // At a peak, a unit's outgoing weights are in proportion to its incoming ones.
    for (int i = 0; i < layer.in && l > 0; ++i) {
      const double size = unit_of(theta, space_.layers[l - 1], i).norm();
      w[i] = inputs[i] != i ? w[inputs[i]] : size * (w[i] + std::copysign(1.0, w[i]));
    }
    if (ignores_data_) {
      row[layer.in] = random_.bell() * w.norm() / std::sqrt(layer.in);
      if (w.dot(layer_input(l, theta)) + row[layer.in] < 0)
        row *= -1;  // Now it is active on a row.
    } else {
      const Vector crossing = l == 0 ? orient(w) : layer_input(l, theta);
      row[layer.in] = bias_for(w, crossing, input);
    }
    // If the space's scale for biases is small, the bias shrinks to match. Otherwise it would take
    // up the layer's whole norm, and leave nothing for the weights.
    row[layer.in] *= std::min(1.0, space_.bias_scale(layer) / space_.weight_scale(layer));
    row *= norm / row.norm();
  }

  // Returns a bias that makes the pre-activation nearly zero at `crossing`. If the unit's spread is
  // tiny, it sometimes returns a larger bias instead, which is meant to make the unit active on
  // every row.
  double bias_for(const Eigen::Ref<Vector>& w, const Vector& crossing, const Moments& input) {
    const double through = -w.dot(crossing), norm = std::hypot(w.norm(), through);
    double spread = w.cwiseProduct(input.spread).norm();
    if (spread == 0) spread = norm;
    if (spread >= kTinySpread * norm || !random_.chance(kAlwaysActive)) {
      // On inputs with a large spread, two rectifiers make a step whose height is this offset.
      const double offset =
          within({kOffset.low * std::min(spread, w.norm()), kOffset.high * spread});
      return through + std::copysign(offset, random_.bell());
    }
    return through + within({spread, norm});
  }

  // Turns `w` from roughly normal random numbers into the weights of a first-layer unit, and
  // returns a row of X for its hyperplane to pass through. The gain is drawn from a wide range:
  // with inputs in mixed units, peaks have every gain between the faintest input's and the
  // strongest input's.
  Vector orient(Eigen::Ref<Vector> w) {
    const auto [least, greatest] = from_.gains_;
    const double drawn =
        origins_.sparse ? least : within({least / kScaleSlack, kScaleSlack * greatest});
    const double gain = gain_.value_or(drawn);
    const bool anchored = origins_.emphasis.size() > 0 && random_.chance(kAnchored);
    const Vector row = anchored ? emphasised_row() : layer_input(0, {});
    const UnitMetric metric(space_, space_.layers[0], pivoting_at(row, gain), gain);
    origins_.sparse ? choose_inputs(w) : shape_direction(w);
    if (anchored) anchor(w, row, metric);
    w = origins_.sparse ? metric.steps.cwiseProduct(w) : metric.change(w);
    return row;
  }

  // Returns the moments of X, with the centre moved to the unit's pivot. The pivot is the point at
  // which the weights alone, without a bias, make the pre-activation vanish.
  //
  // At a small gain the pivot is the mean of X, and the bias moves the kink from there to `row`. At
  // a large gain such a bias would take up the unit's whole norm, so the pivot moves towards `row`.
  Moments pivoting_at(const Vector& row, double gain) const {
    const double largest_bias = kScaleSlack * space_.bias_scale(space_.layers[0]);
    Moments moments = from_.moments_;
    moments.centre += std::max(0.0, 1 - largest_bias / gain) * (row - moments.centre);
    return moments;
  }

  void shape_direction(Eigen::Ref<Vector> w) {
    const double kind = random_.uniform();
    if (kind < kSparse) {
      const Index kept = random_.below(w.size());
      const double density = random_.log_uniform(0.5, w.size()) / w.size();
      for (Index i = 0; i < w.size(); ++i)
        w[i] *= i == kept || random_.chance(density) ? 1 : kSpareNorm / 3;
    } else if (kind < kSparse + kWhitened && from_.root_.size() > 0) {
      solve_upper(from_.root_, w);
    }
  }

  void choose_inputs(Eigen::Ref<Vector> w) {
    w.setZero();
    for (const int input : origins_.inputs) w[input] = std::copysign(1, random_.bell());
    if (!origins_.inputs.empty()) return;
    for (Index count = 2 + random_.below(kMostChosen - 1); count > 0; --count) {
      w[random_.below(w.size())] = std::copysign(1, random_.bell());
    }
  }

  Vector emphasised_row() {
    const Vector& sums = origins_.emphasis;
    const double mass = random_.uniform() * sums[sums.size() - 1];
    return from_.X_.row(std::lower_bound(sums.begin(), sums.end(), mass) - sums.begin());
  }

  // Projects w so that its hyperplane through the row `first` nearly contains a few more rows,
  // which are drawn by their emphasis. A rectifier's narrowest peaks are where its kink passes
  // through several such rows. The projection uses Gram-Schmidt on the edges, which are the rows'
  // differences from `first`. Here w is a direction that `metric` has yet to turn into weights.
  void anchor(Eigen::Ref<Vector> w, const Vector& first, const UnitMetric& metric) {
    // An edge counts as linearly dependent if orthogonalising leaves at most this share of its
    // length.
    constexpr double kDependent = 1e-9;
    const Vector free = w;
    std::vector<Vector> edges;
    for (Index more = random_.below(std::min(w.size(), kMostAnchors)); more > 0; --more) {
      Vector edge = metric.transposed(emphasised_row() - first);
      const double length = edge.norm();
      for (const Vector& other : edges) edge -= edge.dot(other) * other;
      if (edge.norm() <= kDependent * length) continue;
      edges.push_back(edge.normalized());
      w -= w.dot(edges.back()) * edges.back();
    }
    w += kAnchorSlack * free;
  }

  // Returns the inputs of layer l at a random row of X.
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
  bool ignores_data_ = false;
  // The gain of new first-layer units. If it is empty, each unit draws its own.
  std::optional<double> gain_;
};

Sampler::Sampler(const Space& space, const Matrix& X)
    : space_(space),
      X_(X),
      moments_(column_moments(X)),
      gains_(gain_range(space, space.layers[0], moments_)) {
  const Weight& weight = *space.weight;
  layer_radius_ = std::sqrt(weight.best_output((space.depth() - 1) * weight.best_output(0)));
  farthest_ = farthest_factor(space, layer_radius_, gains_.least);
  if (X.cols() > kWhitenedInputs) return;
  const Index stride = ceil_div(X.rows(), kWhiteningRows);
  Matrix rows = X(Eigen::seq(0, X.rows() - 1, stride), Eigen::all);
  rows.rowwise() -= moments_.centre.transpose();
  const Vector spread = (moments_.spread.array() > 0).select(moments_.spread, 1.0);
  rows *= (spread.cwiseInverse() / std::sqrt(rows.rows())).asDiagonal();
  const Matrix columns = rows.transpose();
  root_ = kWhiteningRidge * Matrix::Identity(X.cols(), X.cols());
  add_outer(root_, 1, columns, columns);
  Control serial(1);
  factorise(root_, 0, serial);
}

Matrix Sampler::operator()(const Origins& origins, std::uint64_t key, Index first, Index count,
                           Control& control) const {
  std::vector<Index> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return (*this)(origins, key, numbers, control);
}

Matrix Sampler::operator()(const Origins& origins, std::uint64_t key,
                           const std::vector<Index>& numbers, Control& control) const {
  const Index count = std::ssize(numbers);
  Matrix thetas(count, space_.parameters());
  const Index grain = grain_for(space_.parameters(), kParametersInTask);
  control.for_ranges(count, std::min(grain, kStartsInTask), [&](Index begin, Index end) {
    if (control.expired()) return;
    for (Index i = begin; i < end; ++i) {
      Draw draw(*this, origins, Random(key, numbers[i]));
      const bool mutated = origins.parents.rows() > 0 && numbers[i] / origins.run % 2 == 1;
      const Vector theta = draw.taken_into_cone(mutated ? draw.mutation() : draw.fresh());
      space_.to_outer(theta.data(), thetas.row(i).data());
    }
  });
  if (control.expired()) return Matrix(0, space_.parameters());
  return thetas;
}

}  // namespace rkbs
