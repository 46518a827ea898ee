// One hidden rectifier layer: bounds on |F(u)| / |u|, where F(u) = C^T sigma(U u) and U = [X 1].
//
// The ratio is the same along a ray, so with u = B v for any basis B, boxes on the faces of the
// cube [-1, 1]^d cover all u. F(-u) differs from F(u) by a linear term, so half the faces serve for
// both. On a box, a row whose sign is settled is linear, and is summed once and for all. Only the
// others cost time and accuracy: each lies below its chord, and above any line through 0 of slope
// in [0, 1].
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
    double centre, radius;  // of the row's pre-activation on the box
    double slope = 0;       // of its chord
  };
  struct Cell {
    Box box;
    Linear settled;
    std::vector<Kink> kinks;
    std::array<bool, 2> open = {true, true};  // the box itself, and its mirror image
  };

  Sphere(const Matrix& U, const Matrix& basis, const Matrix& C, double leak, double level,
         double alarm)
      : dimensions_(U.cols()),
        rows_(U.rows(), Point::Zero()),
        C_((1 - leak) * C.transpose()),
        sizes_(C_.colwise().norm()),
        leak_(leak),
        total_(Linear::Zero(kBoxDimensions, C.cols())),
        level_(level),
        alarm_(alarm) {
    basis_.topLeftCorner(dimensions_, dimensions_) = basis;
    stretch_ = basis_.colwise().squaredNorm();
    double magnitude = 0;
    for (Index j = 0; j < U.rows(); ++j) {
      rows_[j].head(dimensions_) = U.row(j).lazyProduct(basis);
      total_ += rows_[j] * C.row(j);
      magnitude += C.row(j).norm() * U.row(j).cwiseAbs().lazyProduct(basis.cwiseAbs()).sum();
    }
    // Every quantity below is a sum over rows, of terms that are at most these magnitudes and that
    // have been through at most a few hundred operations.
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
      const Output value = relaxed.at_centre + turn(mirror).transpose() * cell.box.centre;
      if (value.norm() > alarm_ * relaxed.length) {
        return {Finding::kAboveAlarm, 0, (mirror ? -1 : 1) * basis_ * cell.box.centre};
      }
      cell.open[mirror] = !(bound(cell, relaxed, mirror) <= level_);
    }
    if (!cell.open[0] && !cell.open[1]) return {Finding::kCleared};
    // Halve where the most accuracy is lost: to the kinks, or to the curvature of the sphere.
    Point blame = 0.5 * level_ / relaxed.length * stretch_.cwiseProduct(cell.box.radius);
    for (const Kink& kink : cell.kinks) {
      blame += sizes_[kink.row] * kink.slope * (1 - kink.slope) * rows_[kink.row].cwiseAbs();
    }
    Finding finding{Finding::kOpen};
    blame.cwiseProduct(cell.box.radius).maxCoeff(&finding.axis);
    return finding;
  }

  // At least the ratio anywhere on the cell or its mirror image, and no less than the level.
  double bound(const Cell& cell) const {
    const Relaxation relaxed = relax(cell);
    return std::max(bound(cell, relaxed, 0), bound(cell, relaxed, 1));
  }

 private:
  static constexpr double kUnitError = 1e-12;  // far more than rounding does to a unit vector
  static constexpr double kLowMiddle = 0.1;    // of the spread: above it, refining seldom pays
  static constexpr int kRefinements = 2;       // later ones gain less than halving the cell
  static constexpr double kShares[] = {0.03, 0.07, 0.15, 0.3, 0.55, 1};  // a coarse line search

  // With every kink given its chord's slope, F is linear^T v + lift, give or take `spread`. And
  // |u| >= <tangent, v> >= nearest, with equality at the centre, where |u| is `length`.
  struct Relaxation {
    Linear linear;
    Output lift, at_centre;
    double spread = 0, length = 0, nearest = 0;
    Point tangent = Point::Zero();
  };

  // What F gains from going to the mirror image.
  auto turn(int mirror) const { return (-mirror * (1 + leak_)) * total_; }

  // Moves the centre by `shift` along an axis whose radius shrinks as much, and sorts the rows out.
  // It has no branches, since their outcome could not be predicted.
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
    Output lift = Output::Zero(C_.rows()), at_centre = linear.transpose() * box.centre;
    double spread = rounding_;
    for (const Kink& kink : cell.kinks) {
      const double half_height = kink.slope * (kink.radius - kink.centre) / 2;
      const auto c = C_.col(kink.row);
      linear.noalias() += rows_[kink.row] * (kink.slope * c.transpose());
      lift += half_height * c;
      spread += half_height * sizes_[kink.row];
      at_centre += (kink.centre + std::abs(kink.centre)) / 2 * c;
    }
    const Point u = basis_.lazyProduct(box.centre);
    const Point tangent = basis_.transpose().lazyProduct(u) * ((1 - kUnitError) / u.norm());
    return {linear, lift, at_centre, spread, u.norm(), -highest(box, -tangent), tangent};
  }

  // Splits F into its part along its direction e at the centre, and the rest, which matters only to
  // second order.
  double bound(const Cell& cell, const Relaxation& relaxed, int mirror) const {
    constexpr double kUnbounded = std::numeric_limits<double>::infinity();
    if (!(relaxed.nearest > 0)) return kUnbounded;
    const Linear linear = relaxed.linear + turn(mirror);
    Output e = Output::Unit(C_.rows(), 0);
    double across = 0, room = level_;
    if constexpr (Outputs != 1) {
      const Output middle = linear.transpose() * cell.box.centre + relaxed.lift;
      if (middle.norm() > 0) e = middle.normalized();
      if (!(std::abs(e.norm() - 1) < kUnitError)) return kUnbounded;  // the square overflowed
      const Point rest = (linear - linear * e * e.transpose()).rowwise().norm();
      across = (rest.dot(cell.box.radius) + relaxed.spread) / relaxed.nearest;
      room = std::sqrt(std::max(0.0, level_ * level_ - across * across));
    }
    const Point along = linear * e;
    double excess = 0;
    for (double sign : {1, -1}) {
      const Point tilt = sign * along - room * relaxed.tangent;
      const double over = overshoot(cell, relaxed, sign * e, tilt, excess == 0);
      if (!std::isfinite(over + across)) return kUnbounded;  // std::max would drop a NaN
      excess = std::max(excess, over);
    }
    if (excess == 0 && across <= level_) return level_;
    const double reach = room + excess / relaxed.nearest;
    return std::sqrt(reach * reach + across * across) * (1 + kUnitError);
  }

  static double highest(const Box& box, const Point& tilt) {
    return (tilt.cwiseProduct(box.centre) + tilt.cwiseAbs().cwiseProduct(box.radius)).sum();
  }

  // A bound on the box for <e, F> - room |u|, whose linear part is `tilt` with the chords' slopes.
  // Rows that pull down may take any slope in [0, 1], and `refine` looks for better ones: it moves
  // them all towards those that are exact at the highest corner, as long as that helps.
  double overshoot(const Cell& cell, const Relaxation& relaxed, const Output& e, Point tilt,
                   bool refine) const {
    const Box& box = cell.box;
    const double lift = e.dot(relaxed.lift) + relaxed.spread;
    double best = highest(box, tilt);
    // Other slopes only level the bound out, so they cannot help unless its middle is low.
    const double middle = tilt.dot(box.centre) + lift;
    if (!refine || best + lift <= 0 || middle > -kLowMiddle * relaxed.spread) return best + lift;
    const Point chords = tilt;
    for (int pass = 0; pass < kRefinements && best + lift > 0; ++pass) {
      const Point corner = (tilt.array() > 0).select(box.radius, -box.radius);
      Point exact = chords;
      for (const Kink& kink : cell.kinks) {
        const double c = e.dot(C_.col(kink.row)), pull = (c - std::abs(c)) / 2;
        const bool positive = kink.centre + rows_[kink.row].dot(corner) > 0;
        exact += pull * (positive - kink.slope) * rows_[kink.row];
      }
      const Point from = tilt;
      for (double share : kShares) {
        const Point trial = from + share * (exact - from);
        if (const double value = highest(box, trial); value < best) best = value, tilt = trial;
      }
      if (tilt == from) break;
    }
    return best + lift;
  }

  int dimensions_;
  Eigen::Matrix<double, kBoxDimensions, kBoxDimensions> basis_ = decltype(basis_)::Zero();
  Point stretch_;
  std::vector<Point> rows_;
  Eigen::Matrix<double, Outputs, Eigen::Dynamic> C_;
  RowVector sizes_;
  double leak_;
  Linear total_;  // U^T C
  double level_, alarm_, rounding_;
};

}  // namespace rkbs
