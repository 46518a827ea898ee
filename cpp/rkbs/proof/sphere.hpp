// The branch-and-bound geometry for one hidden rectifier layer. It bounds the ratio |F(u)| / |u|,
// where u holds the hidden unit's parameters, F(u) = C^T sigma(U u) and U = [X 1].
//
// The ratio is constant along a ray. So with u = B v for any basis B, it suffices to cover the
// faces of the cube [-1, 1]^d with boxes in v. F(-u) differs from F(u) by a linear term, so each
// box also serves for its mirror image, and half of the faces are enough.
//
// A row is settled on a box if its pre-activation keeps one sign there. Its term is then linear,
// and is summed once for the box and all its parts. Only the other rows, the kinks, cost time and
// accuracy. They get the usual linear relaxation of a ReLU: it lies below its chord, and above any
// line through 0 with a slope in [0, 1].
#pragma once

#include <array>
#include <limits>

#include "rkbs/proof/branch.hpp"

namespace rkbs {

template <int Outputs>
class Sphere {
  using Linear = Eigen::Matrix<double, kBoxDimensions, Outputs>;
  using Output = Eigen::Matrix<double, Outputs, 1>;

 public:
  struct Kink {
    Index row;
    double centre, radius;  // the range of the row's pre-activation on the box
    double slope = 0;       // the slope of the ReLU's chord over this range
  };
  struct Cell {
    Box box;
    // The linear part of F in v: the terms of the settled rows, and the leak of all rows.
    Linear settled;
    std::vector<Kink> kinks;
    // Whether the box, and whether its mirror image, has yet to be cleared.
    std::array<bool, 2> open = {true, true};
  };

  Sphere(const Matrix& U, const Matrix& basis, const Matrix& C, double leak, double level,
         double cutoff)
      : dimensions_(U.cols()),
        rows_(U.rows(), Point::Zero()),
        C_((1 - leak) * C.transpose()),
        sizes_(C_.colwise().norm()),
        leak_(leak),
        total_(Linear::Zero(kBoxDimensions, C.cols())),
        level_(level),
        cutoff_(cutoff) {
    basis_.topLeftCorner(dimensions_, dimensions_) = basis;
    basis_squares_ = basis_.colwise().squaredNorm();
    double magnitude = 0;
    for (Index j = 0; j < U.rows(); ++j) {
      rows_[j].head(dimensions_) = U.row(j).lazyProduct(basis);
      total_ += rows_[j] * C.row(j);
      magnitude += C.row(j).norm() * U.row(j).cwiseAbs().lazyProduct(basis.cwiseAbs()).sum();
    }
    // `rounding_` bounds the rounding error of every quantity that this class computes. Each is a
    // sum over the rows, whose terms are no larger than the terms of `magnitude`, and have been
    // through at most a few hundred operations.
    rounding_ = 8 * std::numeric_limits<double>::epsilon() * (U.rows() + 1000) * magnitude;
  }

  Cell cell(const Box& box) const {
    Cell result{box, leak_ * total_, {}};
    for (Index j = 0; j < std::ssize(rows_); ++j) {
      result.kinks.push_back({j, rows_[j].dot(box.centre), rows_[j].cwiseAbs().dot(box.radius)});
    }
    settle(result.kinks, 0, 0, result);
    return result;
  }

  std::deque<Cell> roots() const {
    std::deque<Cell> faces;
    for (int axis = 0; axis < dimensions_; ++axis) {
      Box box{Point::Unit(axis), -Point::Unit(axis)};
      box.radius.head(dimensions_).array() += 1;
      faces.push_back(cell(box));
    }
    return faces;
  }

  void halve(const Cell& whole, int axis, int side, Cell& half) const {
    half.box = whole.box.half(axis, side);
    half.settled = whole.settled;
    half.open = whole.open;
    settle(whole.kinks, axis, side * half.box.radius[axis], half);
  }

  Finding examine(Cell& cell) const {
    const Relaxation relaxed = relax(cell);
    for (int mirror : {0, 1}) {
      if (!cell.open[mirror]) continue;
      const Output value = relaxed.at_centre + mirror_term(mirror).transpose() * cell.box.centre;
      if (value.norm() > cutoff_ * relaxed.length) {
        return {Finding::kAboveCutoff, 0, (mirror ? -1 : 1) * basis_ * cell.box.centre};
      }
      cell.open[mirror] = !(bound(cell, relaxed, mirror) <= level_);
    }
    if (!cell.open[0] && !cell.open[1]) return {Finding::kCleared};
    // The cell is halved along the axis that loosens the bound most, through the relaxation of the
    // kinks and through the linearisation of |u|.
    Point looseness = 0.5 * level_ / relaxed.length * basis_squares_.cwiseProduct(cell.box.radius);
    for (const Kink& kink : cell.kinks) {
      looseness += sizes_[kink.row] * kink.slope * (1 - kink.slope) * rows_[kink.row].cwiseAbs();
    }
    Finding finding{Finding::kOpen};
    looseness.cwiseProduct(cell.box.radius).maxCoeff(&finding.axis);
    return finding;
  }

  // Returns an upper bound on the ratio over the cell and its mirror image. The bound is never
  // below the level.
  double bound(const Cell& cell) const {
    const Relaxation relaxed = relax(cell);
    return std::max(bound(cell, relaxed, 0), bound(cell, relaxed, 1));
  }

 private:
  // The error allowed in the length of a unit vector. It is far more than rounding can cause.
  static constexpr double kUnitError = 1e-12;
  // `excess_bound` refines the slopes only if its bound at the box's centre is below zero by this
  // share of the relaxation's `spread`. Otherwise refining seldom pays.
  static constexpr double kLowMiddle = 0.1;
  // The most passes of refinement. Further passes gain less than halving the cell does.
  static constexpr int kRefinements = 2;
  // The step lengths that a pass of refinement tries, as a coarse line search.
  static constexpr double kShares[] = {0.03, 0.07, 0.15, 0.3, 0.55, 1};

  // The linear relaxation on a box, in which every kink has the slope of its chord:
  //
  //   |F - (linear^T v + offset)| <= spread,
  //   |u| >= <tangent, v> >= nearest.
  //
  // At the box's centre, F is `at_centre` and |u| is `length`, and the tangent touches |u| there.
  struct Relaxation {
    Linear linear;
    Output offset, at_centre;
    double spread = 0, length = 0, nearest = 0;
    Point tangent = Point::Zero();
  };

  // Returns the matrix M with F(-u) = F(u) + M^T v if `mirror` is 1, and zero if it is 0.
  auto mirror_term(int mirror) const { return (-mirror * (1 + leak_)) * total_; }

  // Updates the kinks for a box whose centre moves by `shift` along `axis`, while its radius there
  // shrinks by as much. Rows that become positive on the whole box are added to `cell.settled`,
  // rows that become negative are dropped, and the rest go to `cell.kinks`. The loop has no
  // branches, because the processor could not predict them.
  void settle(const std::vector<Kink>& kinks, int axis, double shift, Cell& cell) const {
    cell.kinks.resize(kinks.size());
    Kink* kept = cell.kinks.data();
    Linear settled = cell.settled;
    for (const Kink& kink : kinks) {
      const Index row = kink.row;
      const double move = shift * rows_[row][axis];
      const double centre = kink.centre + move, radius = kink.radius - std::abs(move);
      settled.noalias() += rows_[row] * (double(centre >= radius) * C_.col(row).transpose());
      *kept = {row, centre, radius, 0.5 + 0.5 * centre / radius};
      kept += std::abs(centre) < radius;
    }
    cell.settled = settled;
    cell.kinks.resize(kept - cell.kinks.data());
  }

  Relaxation relax(const Cell& cell) const {
    const Box& box = cell.box;
    Linear linear = cell.settled;
    Output offset = Output::Zero(C_.rows()), at_centre = linear.transpose() * box.centre;
    double spread = rounding_;
    for (const Kink& kink : cell.kinks) {
      const double half_height = kink.slope * (kink.radius - kink.centre) / 2;
      const auto c = C_.col(kink.row);
      linear.noalias() += rows_[kink.row] * (kink.slope * c.transpose());
      offset += half_height * c;
      spread += half_height * sizes_[kink.row];
      at_centre += (kink.centre + std::abs(kink.centre)) / 2 * c;
    }
    const Point u = basis_.lazyProduct(box.centre);
    const Point tangent = basis_.transpose().lazyProduct(u) * ((1 - kUnitError) / u.norm());
    return {linear, offset, at_centre, spread, u.norm(), -highest(box, -tangent), tangent};
  }

  // Returns an upper bound on the ratio over the cell, or over its mirror image. F is split into
  // its component along e, which is the relaxation's direction at the centre, and an orthogonal
  // rest. The rest affects |F| only to second order, so the crude bound `across` suffices for it.
  double bound(const Cell& cell, const Relaxation& relaxed, int mirror) const {
    constexpr double kUnbounded = std::numeric_limits<double>::infinity();
    if (!(relaxed.nearest > 0)) return kUnbounded;
    const Linear linear = relaxed.linear + mirror_term(mirror);
    Output e = Output::Unit(C_.rows(), 0);
    double across = 0, allowed = level_;
    if constexpr (Outputs != 1) {
      const Output middle = linear.transpose() * cell.box.centre + relaxed.offset;
      if (middle.norm() > 0) e = middle.normalized();
      if (!(std::abs(e.norm() - 1) < kUnitError)) return kUnbounded;  // The square overflowed.
      const Point rest = (linear - linear * e * e.transpose()).rowwise().norm();
      across = (rest.dot(cell.box.radius) + relaxed.spread) / relaxed.nearest;
      allowed = std::sqrt(std::max(0.0, level_ * level_ - across * across));
    }
    const Point along = linear * e;
    double excess = 0;
    for (double sign : {1, -1}) {
      const Point gradient = sign * along - allowed * relaxed.tangent;
      const double over = excess_bound(cell, relaxed, sign * e, gradient, excess == 0);
      if (!std::isfinite(over + across)) return kUnbounded;  // std::max would drop a NaN.
      excess = std::max(excess, over);
    }
    if (excess == 0 && across <= level_) return level_;
    const double reach = allowed + excess / relaxed.nearest;
    return std::sqrt(reach * reach + across * across) * (1 + kUnitError);
  }

  // Returns the maximum of <gradient, v> over the box.
  static double highest(const Box& box, const Point& gradient) {
    return (gradient.cwiseProduct(box.centre) + gradient.cwiseAbs().cwiseProduct(box.radius)).sum();
  }

  // Returns an upper bound on <e, F> - allowed * |u| over the box, where `allowed` is the caller's
  // limit on the ratio along e. `gradient` is the linear part of this bound when every kink has the
  // slope of its chord.
  //
  // A kink whose coefficient along e is negative may take any slope in [0, 1]. With `refine`, these
  // slopes are improved by Frank-Wolfe steps: all move towards the slopes that are exact at the
  // corner where the bound is highest, for as long as the bound falls.
  double excess_bound(const Cell& cell, const Relaxation& relaxed, const Output& e, Point gradient,
                      bool refine) const {
    const Box& box = cell.box;
    const double offset = e.dot(relaxed.offset) + relaxed.spread;
    double best = highest(box, gradient);
    // Other slopes can only flatten the bound across the box, so they cannot help unless the bound
    // is low at the centre.
    const double middle = gradient.dot(box.centre) + offset;
    if (!refine || best + offset <= 0 || middle > -kLowMiddle * relaxed.spread)
      return best + offset;
    const Point chords = gradient;
    for (int pass = 0; pass < kRefinements && best + offset > 0; ++pass) {
      const Point corner = (gradient.array() > 0).select(box.radius, -box.radius);
      Point exact = chords;
      for (const Kink& kink : cell.kinks) {
        const double c = e.dot(C_.col(kink.row)), negative_part = (c - std::abs(c)) / 2;
        const bool positive = kink.centre + rows_[kink.row].dot(corner) > 0;
        exact += negative_part * (positive - kink.slope) * rows_[kink.row];
      }
      const Point from = gradient;
      for (double share : kShares) {
        const Point trial = from + share * (exact - from);
        if (const double value = highest(box, trial); value < best) best = value, gradient = trial;
      }
      if (gradient == from) break;
    }
    return best + offset;
  }

  int dimensions_;
  Eigen::Matrix<double, kBoxDimensions, kBoxDimensions> basis_ = decltype(basis_)::Zero();
  Point basis_squares_;
  // The rows of U B.
  std::vector<Point> rows_;
  // (1 - leak) C^T, which multiplies the plain ReLU. `sizes_` holds the norms of its columns.
  Eigen::Matrix<double, Outputs, Eigen::Dynamic> C_;
  RowVector sizes_;
  double leak_;
  // (U B)^T C, which is the sum over all rows without the rectifier.
  Linear total_;
  double level_, cutoff_, rounding_;
};

}  // namespace rkbs
