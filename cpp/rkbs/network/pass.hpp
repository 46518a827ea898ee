// Forward and backward passes of a group of atoms over one tile of data.
//
// N is an atom's network, without the weight rho. The backward pass is backpropagation of the
// scalar <C, N> = sum over j, k of C(j, k) N_k(x_j). The tiles `x` hold X, and the tiles `c` hold
// C. A tile is stored transposed (see tiles.hpp), so its columns correspond to rows of the data.
#pragma once

#include <numeric>
#include <vector>

#include "rkbs/base/parallel.hpp"
#include "rkbs/network/product.hpp"
#include "rkbs/network/space.hpp"
#include "rkbs/network/tiles.hpp"
#include "rkbs/network/wide.hpp"

namespace rkbs {

// The dimension that is vectorised. With kRows, the lanes of a pack are rows of the data, which
// suits one theta at a time. With kAtoms, the lanes are atoms, which needs no sums across lanes and
// reads the data once for a whole pack of atoms.
enum class Lanes { kRows, kAtoms };

// The number of columns in a tile. It is large enough to amortise the calls made for each tile, and
// small enough for the first-level cache.
inline constexpr int kTileColumns = 24;

// A space is "wide" if it has at least this many inputs for each unit of its first layer, counting
// at most kStrip units. The first layers of a group of atoms are then multiplied as one matrix (see
// wide.hpp). The threshold grows with the units because an atom's units already share their loads.
inline constexpr int kWideInputs = 24;
// A hidden layer after the first uses the cache-blocked WideLayer product if it has at least this
// many inputs, because a tile of its inputs then no longer fits in the first-level cache.
inline constexpr int kWideLayer = 48;

inline bool is_wide(const Space& space) {
  return space.depth() > 1 && space.inputs() >= kWideInputs * std::min(space.layers[0].out, kStrip);
}

// A Pass holds the buffers for evaluating and differentiating a group of atoms. The thetas of a
// group are in the inner order and contiguous in memory. With Lanes::kAtoms, each "atom" below is a
// whole pack of atoms. With Lanes::kRows, gradients are partial sums whose lanes the caller adds.
template <class Real, Lanes Over, int Tile = kTileColumns>
class Pass {
 public:
  using V = Pack<Real>;
  using Parameter = std::conditional_t<Over == Lanes::kAtoms, V, Real>;
  using Datum = std::conditional_t<Over == Lanes::kAtoms, Real, V>;
  using Tiles = Tiled<Real, Datum, Tile>;
  static constexpr int kTile = Tile, kRows = Tiles::kRows;

  // Returns the number of atoms to process together in order to amortise reading the data. It is 1
  // unless the atoms can share a product over many inputs or over several outputs.
  static Index group_for(const Space& space) {
    constexpr Index units = Over == Lanes::kAtoms ? 4 : 16;
    const Index for_inputs = is_wide(space) ? ceil_div(units, space.layers[0].out) : 1;
    const Layer& last = space.layers.back();
    // Atoms are grouped for their outputs only if the output layer holds at least an eighth of the
    // parameters. Below that, sharing its product gains less than the group's other parameters cost
    // by crowding the cache.
    constexpr int kMostParametersForEachOutputWeight = 8;
    const bool worth_it = space.parameters() <= kMostParametersForEachOutputWeight * last.size();
    const Index for_outputs = keeps_group_values(space) && worth_it ? ceil_div(kStrip, last.in) : 1;
    return std::max(for_inputs, for_outputs);
  }

  // `group` is the largest number of atoms that any later call may pass.
  Pass(const Space& space, Index group)
      : space_(space),
        size_(space.parameters()),
        wide_(is_wide(space)),
        atom_step_(keeps_group_values(space) ? space.units() * Tile : 0),
        values_((group - 1) * atom_step_ + space.units() * Tile, splat<V>(1)),
        slopes_(values_.size()),
        first_(wide_ ? group * space.layers[0].out * Tile : 0),
        tiles_between_checks_(grain_for(Tile * group * size_, kWorkBetweenChecks)) {
    const auto* rectifier = std::get_if<Rectifier>(&space.activation);
    relu_ = rectifier && rectifier->leak == 0;
    smoothing_ = relu_ ? rectifier->smoothing : 0;
  }

  Index parameters() const { return size_; }

  // Returns whether the deadline has passed, and throws if the call has been abandoned. It is meant
  // to be called once for each tile. It consults `control` only once in kWorkBetweenChecks
  // operations, and returns false in between.
  bool out_of_time(Control& control) {
    if (++tiles_unchecked_ < tiles_between_checks_) return false;
    tiles_unchecked_ = 0;
    control.checkpoint();
    return control.expired();
  }

  // Evaluates the hidden layers of each atom in turn, and calls use(atom, theta) after each. With
  // Slopes it also keeps the activations' derivatives, which `input_gradient` needs.
  template <bool Slopes, class Use>
  void forward(const Parameter* thetas, Index count, const Tiles& x, Index tile, Use use) {
    begin_tile(thetas, count, x, tile);
    for (atom_ = 0; atom_ < count; ++atom_) {
      const Parameter* theta = thetas + atom_ * size_;
      for (int l = 0; l <= top(); ++l) evaluate<Slopes>(l, theta, x[tile]);
      use(atom_, theta);
    }
  }

  // Calls use(inputs) with the inputs of the current atom's output layer, which are laid out like a
  // tile of x. It may only be called from the callback of `forward`.
  template <class Use>
  void with_last_inputs(const Datum* x, Use use) {
    with_input(space_.depth() - 1, x, use);
  }

  // Evaluates the current atom's output layer, and calls finish(output, column of the tile, value)
  // for each result. It may only be called from the callback of `forward`.
  template <class Finish>
  void output(const Parameter* theta, const Datum* x, Finish finish) {
    with_last_inputs(x, [&](const auto* in) { affine(space_.layers.back(), theta, in, finish); });
  }

  // Adds the outputs of all atoms of the group to a tile of `sums`.
  void add_outputs(const Parameter* thetas, Index count, const Tiles& x, Index tile, V* sums) {
    if (!sums_outputs_in_group(space_)) {
      return forward<false>(thetas, count, x, tile, [&](Index, const Parameter* theta) {
        output(theta, x[tile], [sums](long k, long r, V value) { sums[k * Tile + r] += value; });
      });
    }
    // With few inputs to the output layer, one atom at a time would store a sum after nearly every
    // multiply-add. So the product runs over the atoms of the group, with the sums in registers.
    const Layer& last = space_.layers.back();
    biases_.assign(last.out, V{});
    V* biases = biases_.data();
    forward<false>(thetas, count, x, tile, [&](Index, const Parameter* theta) {
      for (int k = 0; k < last.out; ++k) biases[k] += theta[last.row(k) + last.in];
    });
    for (int unit = 0; unit < last.in; ++unit) {
      multiply_across_tile<V, Tile>(
          last.out, count,
          Product{View{thetas + last.offset + unit, long{last.stride()}, size_},
                  View{&values_[place_of(top(), 0) + unit * Tile], atom_step_, kFixed<1>},
                  [=](long k, long r) { return sums[k * Tile + r] + biases[k]; },
                  [=](long k, long r, V sum) { sums[k * Tile + r] = sum; }},
          columns_);
      std::fill_n(biases, last.out, V{});
    }
  }

  // Whether `add_outputs` sums over the atoms of a group in one product, and so gains from a group
  // even if the space is not wide. That product needs the hidden values of the whole group. They
  // are available, since this condition implies several outputs and hence `keeps_group_values`.
  static bool sums_outputs_in_group(const Space& space) {
    return space.depth() > 1 && space.outputs() > 2 * space.layers.back().in;
  }

  // Adds one tile's part of the gradient of <C, N> with respect to the output layer to each atom's
  // `gradients`. That part is c^T H, where H holds the output layer's inputs and a column of ones.
  void correlate(const Parameter* thetas, Index count, const Tiles& x, const Tiles& c, Index tile,
                 V* gradients) {
    const bool joined = keeps_group_values(space_);
    forward<false>(thetas, count, x, tile, [&](Index atom, const Parameter*) {
      if (!joined) accumulate(space_.depth() - 1, x[tile], c[tile], gradients + atom * size_);
    });
    if (joined) correlate_group(count, c[tile], gradients);
  }

  // Sets each atom's `gradients` to the gradient of <C, N> with respect to all its parameters,
  // summed over the tiles [begin, end). The gradients are left incomplete if the deadline passes.
  void differentiate(const Parameter* thetas, Index count, const Tiles& x, const Tiles& c,
                     Index begin, Index end, V* gradients, Control& control) {
    const bool fused = top() >= 0 && space_.outputs() == 1;
    const Parameter* backwards = fused && top() > 0 ? folded(thetas, count) : thetas;
    Datum totals[Tile] = {};
    std::fill_n(gradients, count * size_, V{});
    if (fused && smoothing_ > 0) squares_.assign(count * space_.layers[top()].out * Tile, V{});
    for (Index tile = begin; tile < end; ++tile) {
      if (out_of_time(control)) return;
      if (top() < 0) {
        correlate(thetas, count, x, c, tile, gradients);
        continue;
      }
      if (fused) {
        begin_tile(thetas, count, x, tile);
      } else {
        forward<true>(thetas, count, x, tile, [](Index, const Parameter*) {});
        correlate_group(count, c[tile], gradients);
        propagate_group(thetas, count, c[tile]);
      }
      for (atom_ = 0; atom_ < count; ++atom_) {
        const Index at = atom_ * size_;
        if (fused) differentiate_top(thetas + at, x[tile], c[tile], gradients + at);
        backpropagate(thetas + at, backwards + at, x[tile], gradients + at);
      }
      if (wide_) first_layers(count).backward(first_.data(), x[tile], columns_, gradients);
      for (int r = 0; r < Tile && fused; ++r) totals[r] += c[tile][r];
    }
    const V total = total_of(totals);
    for (atom_ = 0; atom_ < count && fused; ++atom_) {
      unfold(thetas + atom_ * size_, total, gradients + atom_ * size_);
    }
  }

  // Adds the current atom's gradient of <c, N> with respect to the inputs x to a tile of
  // `gradient`. It may only be called from the callback of `forward<true>`.
  void input_gradient(const Parameter* theta, const Datum* c, V* gradient) {
    for (int l = top(); l >= 0; --l) {
      with_cotangent(l + 1, c, [&](const auto* delta) { propagate(l, theta, delta); });
    }
    with_cotangent(0, c, [&](const auto* delta) {
      transposed(space_.layers[0], theta, delta,
                 [gradient](long i, long r, V sum) { gradient[i * Tile + r] += sum; });
    });
  }

 private:
  // The number of SIMD multiply-adds between two checks of the deadline: about a millisecond's
  // work.
  static constexpr Index kWorkBetweenChecks = 1 << 21;

  // Whether the output layers of a group are multiplied together, which needs the hidden values of
  // all its atoms at once.
  static bool keeps_group_values(const Space& space) {
    return space.depth() > 1 && space.outputs() > 1;
  }

  int top() const { return space_.depth() - 2; }  // The index of the last hidden layer, or -1.
  long place_of(int l, Index atom) const {
    return atom * atom_step_ + space_.layers[l].first_unit * Tile;
  }
  V* values(int l) { return values_.data() + place_of(l, atom_); }
  V* slopes(int l) { return slopes_.data() + place_of(l, atom_); }

  V* first_of_atom() { return first_.data() + atom_ * space_.layers[0].out * Tile; }
  V* squares_of_atom() { return squares_.data() + atom_ * space_.layers[top()].out * Tile; }
  WideLayer<V, Tile> first_layers(Index count) const { return {space_.layers[0], size_, count}; }

  void begin_tile(const Parameter* thetas, Index count, const Tiles& x, Index tile) {
    columns_ = x.columns_in(tile);
    if (wide_) first_layers(count).forward(thetas, x[tile], columns_, first_.data());
  }

  // Adds one atom's gradient with respect to its hidden layers. On entry, values(top()) holds the
  // derivatives with respect to the last hidden layer's pre-activations. `backwards` supplies that
  // layer's weights, and is either `theta` or the result of `folded`. For a wide first layer, the
  // derivatives are only saved in first_, and the caller multiplies them for the whole group.
  [[gnu::always_inline]] void backpropagate(const Parameter* theta, const Parameter* backwards,
                                            const Datum* x, V* gradient) {
    for (int l = top(); l >= 0; --l) {
      if (l < top()) propagate(l, l + 1 == top() ? backwards : theta, values(l + 1));
      if (l == 0 && wide_) {
        std::copy_n(values(0), space_.layers[0].out * Tile, first_of_atom());
      } else if (l > 0 && space_.layers[l].in >= kWideLayer) {
        WideLayer<V, Tile>(space_.layers[l], size_, 1)
            .backward(values(l), values(l - 1), columns_, gradient);
      } else {
        accumulate(l, x, values(l), gradient);
      }
    }
  }

  // Whether the activation is an unsmoothed ReLU, which is cheap enough to apply while the
  // pre-activations are still in registers.
  bool plain_relu() const { return relu_ && smoothing_ == 0; }

  template <class Use>
  void with_input(int l, const Datum* x, Use use) {
    l == 0 ? use(x) : use(static_cast<const V*>(values(l - 1)));
  }

  template <class Use>
  void with_cotangent(int l, const Datum* c, Use use) {
    l + 1 == space_.depth() ? use(c) : use(static_cast<const V*>(values(l)));
  }

  template <class In, class Finish>
  static void affine(const Layer& layer, const Parameter* theta, const In* in, Finish finish) {
    const Parameter* w = theta + layer.offset;
    const long stride = layer.stride();
    multiply_across_tile<V, Tile>(
        layer.out, layer.in,
        Product{View{w, stride, kFixed<1>}, View{in, kFixed<Tile>, kFixed<1>},
                [=](long o, long) { return w[o * stride + stride - 1]; }, finish});
  }

  template <class Delta, class Finish>
  static void transposed(const Layer& layer, const Parameter* theta, const Delta* delta,
                         Finish finish) {
    const Parameter* w = theta + layer.offset;
    const long stride = layer.stride();
    multiply_across_tile<V, Tile>(
        layer.in, layer.out,
        Product{View{w, kFixed<1>, stride}, View{delta, kFixed<Tile>, kFixed<1>},
                [](long, long) { return V{}; }, finish});
  }

  // Calls finish(unit, column of the tile, pre-activation) for hidden layer l.
  template <class Finish>
  [[gnu::always_inline]] void with_preactivations(int l, const Parameter* theta, const Datum* x,
                                                  Finish finish) {
    const Layer& layer = space_.layers[l];
    if (l == 0 ? !wide_ : layer.in < kWideLayer) {
      return with_input(l, x, [&](const auto* in) { affine(layer, theta, in, finish); });
    }
    V* z = l == 0 ? first_of_atom() : values(l);
    if (l > 0) WideLayer<V, Tile>(layer, size_, 1).forward(theta, values(l - 1), columns_, z);
    for (long unit = 0; unit < layer.out; ++unit) {
      for (long r = 0; r < Tile; ++r) finish(unit, r, z[unit * Tile + r]);
    }
  }

  void preactivate(int l, const Parameter* theta, const Datum* x) {
    with_preactivations(l, theta, x,
                        [out = values(l)](long o, long r, V z) { out[o * Tile + r] = z; });
  }

  template <bool Slopes>
  void evaluate(int l, const Parameter* theta, const Datum* x) {
    if (!plain_relu()) {
      preactivate(l, theta, x);
      return activate<Slopes>(l);
    }
    with_preactivations(l, theta, x, [out = values(l)](long o, long r, V z) {
      out[o * Tile + r] = positive_part(z);
    });
  }

  // A fused forward and backward step through the last hidden layer, for a single output. It
  // replaces each pre-activation z by c * sigma'(z) while z is still in a register.
  //
  // The true derivative has one more factor, the unit's outgoing weight. That factor is the same
  // for every tile, so it is applied elsewhere: `folded` puts it into the weights that propagate to
  // the earlier layers, and `unfold` multiplies this layer's gradient by it after the last tile.
  void differentiate_top(const Parameter* theta, const Datum* x, const Datum* c, V* gradient) {
    for (int l = 0; l < top(); ++l) evaluate<true>(l, theta, x);
    if (relu_) return differentiate_top_relu(theta, x, c);
    preactivate(top(), theta, x);
    V* z = values(top());
    const Layer& last = space_.layers.back();
    const auto sweep = [&](const auto sigma) __attribute__((flatten)) {
      for (int unit = 0; unit < last.in; ++unit, z += Tile) {
        V sums[2] = {};
        for (int r = 0; r < Tile; r += 2) {
#pragma GCC unroll 2
          for (int i = 0; i < 2; ++i) {
            const auto [value, slope] = sigma(z[r + i]);
            const V weight = splat<V>(c[r + i]);
            sums[i] += weight * value;
            z[r + i] = weight * slope;
          }
        }
        gradient[last.offset + unit] += sums[0] + sums[1];
      }
    };
    visit_specialised(sweep, space_.activation);
  }

  // The ReLU case of `differentiate_top`, which never forms the units' values. A ReLU's value is
  // z * slope + smoothing * slope * (1 - slope). The gradient of an outgoing weight is the sum of
  // c * value, so `unfold` can recover it from the gradient of the unit's own parameters and from
  // the sums of c * slope^2, which are accumulated here.
  void differentiate_top_relu(const Parameter* theta, const Datum* x, const Datum* c) {
    V* z = values(top());
    const auto finishing = [&](auto finish) { with_preactivations(top(), theta, x, finish); };
    if (smoothing_ == 0) {
      finishing([=](long o, long r, V sum) { z[o * Tile + r] = sum > 0 ? splat<V>(c[r]) : V{}; });
    } else {
      finishing([=, smoothing = smoothing_, squares = squares_of_atom()](long o, long r, V sum) {
        const V slope = Rectifier::smoothed(sum, smoothing).slope, delta = slope * c[r];
        z[o * Tile + r] = delta;
        squares[o * Tile + r] += delta * slope;
      });
    }
  }

  // Returns thetas in which each unit of the last hidden layer is multiplied by its outgoing
  // weight. The other layers of the result are not set.
  const Parameter* folded(const Parameter* thetas, Index count) {
    const Layer &layer = space_.layers[top()], &last = space_.layers.back();
    folded_.resize(count * size_);
    for (Index at = 0; at < count * size_; at += size_) {
      for (int unit = 0; unit < layer.out; ++unit) {
        for (int p = layer.row(unit); p < layer.row(unit + 1); ++p) {
          folded_[at + p] = thetas[at + p] * thetas[at + last.offset + unit];
        }
      }
    }
    return folded_.data();
  }

  // Completes the gradient that `differentiate_top` began, after the last tile. It multiplies the
  // last hidden layer's gradient by the outgoing weights, and fills in the rest of the output
  // layer's gradient. `total` is the sum of c, which is the gradient of the output's bias.
  void unfold(const Parameter* theta, V total, V* gradient) {
    const Layer &layer = space_.layers[top()], &last = space_.layers.back();
    for (int unit = 0; unit < layer.out; ++unit) {
      const int row = layer.row(unit), outgoing = last.offset + unit;
      if (smoothing_ > 0) {
        const V* squares = squares_of_atom() + unit * Tile;
        gradient[outgoing] =
            Real(smoothing_) * (gradient[row + layer.in] - std::reduce(squares, squares + Tile));
      }
      const Parameter weight = theta[outgoing];
      V paired{};
      for (int p = row; p <= row + layer.in; ++p) {
        paired += theta[p] * gradient[p];
        gradient[p] *= weight;
      }
      if (relu_) gradient[outgoing] += paired;
    }
    gradient[last.offset + last.in] = total;
  }

  template <bool Slopes>
  void activate(int l) {
    V *value = values(l), *slope = slopes(l);
    visit_specialised(
        [=, count = space_.layers[l].out * Tile](const auto sigma) __attribute__((flatten)) {
#pragma GCC unroll 2
          for (int i = 0; i < count; ++i) {
            const auto result = sigma(value[i]);
            value[i] = result.value;
            if constexpr (Slopes) slope[i] = result.slope;
          }
        },
        space_.activation);
  }

  // The chain rule through the activation. Calls use(finish), where
  // finish(unit, column of the tile, d) takes the derivative d with respect to a unit's value, and
  // overwrites the stored value with the derivative with respect to its pre-activation. The first
  // unit is at index `place` of the buffers, and successive units are `step` apart.
  template <class Step, class Use>
  [[gnu::always_inline]] void with_slopes(long place, Step step, Use use) {
    V* value = values_.data() + place;
    const V* slope = slopes_.data() + place;
    if (plain_relu()) {
      use([=](long i, long r, V sum) {
        value[i * step + r] = value[i * step + r] > 0 ? sum : V{};
      });
    } else {
      use([=](long i, long r, V sum) { value[i * step + r] = slope[i * step + r] * sum; });
    }
  }

  // One step of backpropagation. Replaces the values of hidden layer l by the derivatives of <c, N>
  // with respect to its pre-activations. `delta` holds the corresponding derivatives for layer
  // l + 1.
  template <class Delta>
  void propagate(int l, const Parameter* theta, const Delta* delta) {
    with_slopes(place_of(l, atom_), kFixed<Tile>,
                [&](auto finish) { transposed(space_.layers[l + 1], theta, delta, finish); });
  }

  // A set of units from the last hidden layers of a group, with constant strides in both the buffer
  // of values and the parameters, so that one matrix product covers them.
  struct LastUnits {
    long count;
    // The index in values_ of the first unit's values, and the stride between units.
    long place, place_step;
    // The index in the thetas of the first unit's weight to output 0, and the stride between units.
    long weight, weight_step;
  };

  // Calls use(units) for sets of LastUnits that together cover the group. If there are more atoms
  // than units in the layer, a set takes one unit from every atom. Otherwise a set is all the units
  // of one atom.
  template <class Use>
  [[gnu::always_inline]] void for_last_units(Index atoms, Use use) {
    const Layer& last = space_.layers.back();
    const bool across = atoms > last.in;
    for (long n = 0; n < (across ? last.in : atoms); ++n) {
      use(across
              ? LastUnits{atoms, place_of(top(), 0) + n * Tile, atom_step_, last.offset + n, size_}
              : LastUnits{last.in, place_of(top(), n), Tile, last.offset + n * size_, 1});
    }
  }

  // Adds the output layer's gradient c^T H for every atom of the group. The hidden values H of all
  // the atoms must already be in values_.
  void correlate_group(Index atoms, const Datum* c, V* gradients) {
    const Layer& last = space_.layers.back();
    const long stride = last.stride();
    for_last_units(atoms, [&](const LastUnits& units) {
      V* sums = gradients + units.weight;
      const long step = units.weight_step;
      multiply_over_tile<V, Tile, /*Chained=*/false>(
          units.count, last.out,
          Product{View{&values_[units.place], units.place_step, kFixed<1>},
                  View{c, kFixed<1>, kFixed<Tile>},
                  [=](long i, long k) { return sums[i * step + k * stride]; },
                  [=](long i, long k, V sum) { sums[i * step + k * stride] = sum; }},
          columns_);
    });
    for (int k = 0; k < last.out; ++k) {
      const V total = total_of(c + k * Tile);
      for (Index atom = 0; atom < atoms; ++atom) {
        gradients[atom * size_ + last.row(k) + last.in] += total;
      }
    }
  }

  // Like `propagate`, from the outputs to the last hidden layer, for every atom of the group at
  // once.
  void propagate_group(const Parameter* thetas, Index atoms, const Datum* c) {
    const Layer& last = space_.layers.back();
    for_last_units(atoms, [&](const LastUnits& units) {
      with_slopes(units.place, units.place_step, [&](auto finish) {
        multiply_across_tile<V, Tile>(
            units.count, last.out,
            Product{View{thetas + units.weight, units.weight_step, long{last.stride()}},
                    View{c, kFixed<Tile>, kFixed<1>}, [](long, long) { return V{}; }, finish});
      });
    });
  }

  // Sums `Tile` entries, in the form in which gradients are held: the total in every lane for
  // Lanes::kAtoms, and a partial sum in each lane for Lanes::kRows.
  static V total_of(const Datum* column) {
    if constexpr (Over == Lanes::kAtoms) {
      return splat<V>(Eigen::Vector<Real, Tile>::Map(column).sum());
    } else {
      return std::reduce(column, column + Tile);
    }
  }

  // Adds the gradient with respect to the weights and biases of layer l, given the derivatives
  // `delta` with respect to its pre-activations.
  template <class Delta>
  void accumulate(int l, const Datum* x, const Delta* delta, V* gradient) {
    const Layer& layer = space_.layers[l];
    V* sums = gradient + layer.offset;
    const long stride = layer.stride();
    with_input(l, x, [&](const auto* in) {
      multiply_over_tile<V, Tile>(
          layer.out, stride,
          Product{View{delta, kFixed<Tile>, kFixed<1>}, View{in, kFixed<1>, kFixed<Tile>},
                  [=](long o, long i) { return sums[o * stride + i]; },
                  [=](long o, long i, V sum) { sums[o * stride + i] = sum; }});
    });
  }

  const Space& space_;
  long size_;  // The number of parameters of an atom.
  bool wide_, relu_;
  double smoothing_;  // The half-width of a ReLU's smoothing, or 0 for any other activation.
  // values_ and slopes_ hold the activations of the hidden units and their derivatives. Successive
  // atoms are `atom_step_` apart. That stride is 0 if each atom is finished before the next begins.
  long atom_step_;
  std::vector<V> values_, slopes_;
  // Both buffers have a section for each atom of the group. first_ holds a wide first layer's
  // pre-activations, and later the derivatives with respect to them. squares_ holds the sums of
  // c * slope^2 that `differentiate_top_relu` accumulates.
  std::vector<V> first_, squares_;
  std::vector<V> biases_;  // For each output, the sum of the group's biases.
  Index atom_ = 0;         // The index of the current atom in its group.
  long columns_ = Tile;    // The number of columns of the current tile that hold data.
  Index tiles_between_checks_, tiles_unchecked_ = 0;
  std::vector<Parameter> folded_;
};

// The pass with lanes over rows. Each entry of its tiles is a whole pack, so fewer columns fit in
// the cache.
using RowPass = Pass<double, Lanes::kRows, kTileColumns / 2>;

// Returns the number of atoms that a RowPass should process together. The choice affects only
// speed, never a result. A wide table that does not fit in the cache gets larger groups than usual,
// so that it is read less often. The groups are about equal in size, and numerous enough to occupy
// all threads.
inline Index row_group(const Space& space, const RowPass::Tiles& x, Index atoms, int threads) {
  // The most entries that a table may have to count as cached: 256 KB, half of a second-level
  // cache.
  constexpr Index kCachedValues = 1 << 15;
  // The largest group, as a multiple of the usual size. At this size the arithmetic already hides
  // the cost of reading the table.
  constexpr Index kLargestMultiple = 6;
  const Index usual = RowPass::group_for(space);
  if (!is_wide(space) || x.rows() * x.width() <= kCachedValues || atoms == 0) return usual;
  const Index groups_for_each_thread = ceil_div(atoms, threads * kLargestMultiple * usual);
  const Index size = ceil_div(atoms, threads * groups_for_each_thread);
  return usual * ceil_div(size, usual);
}

// Prefetches the memory after row i, which is the next row if the rows are contiguous. The work on
// row i gives it time to arrive.
inline void prefetch_next(const MatrixView& rows, Index i) {
  constexpr Index kLine = 64 / sizeof(double);
  for (Index at = 0; at < rows.cols() + kLine; at += kLine) {
    __builtin_prefetch(rows.row(i).data() + rows.cols() + at);
  }
}

}  // namespace rkbs
