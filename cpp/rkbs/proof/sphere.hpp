// One hidden rectifier layer: bounds on |F(u)| / |u|, where F(u) = C^T sigma(U u) and U = [X 1].
//
// The ratio is the same along a ray, so boxes on the faces of the cube [-1, 1]^d cover all u. On a
// box, a row whose sign is settled is linear and is summed once and for all. Only the others cost
// time and accuracy: each lies below its chord, and above any line through 0 of slope in [0, 1].
#pragma once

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
  };
  struct Cell {
    Box box;
    Linear settled;
    std::vector<Kink> kinks;
  };

  Sphere(const Matrix& U, const Matrix& C, double leak, double level, double alarm)
      : dimensions_(U.cols()),
        rows_(U.rows(), Point::Zero()),
        C_((1 - leak) * C.transpose()),
        sizes_(C_.colwise().norm()),
        leaked_(Linear::Zero(kBoxDimensions, C.cols())),
        level_(level),
        alarm_(alarm) {
    for (Index j = 0; j < U.rows(); ++j) rows_[j].head(dimensions_) = U.row(j);
    leaked_.topRows(dimensions_) = leak * U.transpose() * C;
    // Every quantity below is a sum over rows, of terms that are at most these and that have been
    // through at most a few hundred operations.
    rounding_ = 8 * std::numeric_limits<double>::epsilon() * (U.rows() + 1000) *
                C.rowwise().norm().dot(U.cwiseAbs().rowwise().sum());
  }

  Cell cell(const Box& box) const {
    Cell result{box, leaked_, {}};
    for (Index j = 0; j < std::ssize(rows_); ++j) {
      file({j, rows_[j].dot(box.centre), rows_[j].cwiseAbs().dot(box.radius)}, result);
    }
    return result;
  }

  std::deque<Cell> roots() const {
    std::deque<Cell> faces;
    for (int face = 0; face < 2 * dimensions_; ++face) {
      Box box;
      box.radius.head(dimensions_).setOnes();
      box.radius[face / 2] = 0;
      box.centre[face / 2] = face % 2 ? 1 : -1;
      faces.push_back(cell(box));
    }
    return faces;
  }

  void halve(const Cell& whole, int axis, int side, Cell& half) const {
    half.box = whole.box.half(axis, side);
    half.settled = whole.settled;
    half.kinks.clear();
    for (const Kink& kink : whole.kinks) {
      const double shift = half.box.radius[axis] * rows_[kink.row][axis];
      file({kink.row, kink.centre + side * shift, kink.radius - std::abs(shift)}, half);
    }
  }

  Finding examine(const Cell& cell) const {
    const Relaxation relaxed = relax(cell);
    if (relaxed.at_centre.norm() > alarm_ * cell.box.centre.norm()) return {Finding::kAboveAlarm};
    if (bound(cell, relaxed) <= level_) return {Finding::kCleared};
    // Halve where the most accuracy is lost: to the kinks, or to the curvature of the sphere.
    const Point& radius = cell.box.radius;
    Finding finding{Finding::kOpen};
    (relaxed.blame + 0.5 * level_ * radius).cwiseProduct(radius).maxCoeff(&finding.axis);
    return finding;
  }

  // At least the ratio anywhere on the cell, and no less than the level.
  double bound(const Cell& cell) const { return bound(cell, relax(cell)); }

 private:
  // With every kink replaced by its chord, F is linear^T u + lift, give or take `spread`.
  struct Relaxation {
    Linear linear;
    Output lift, at_centre;
    double spread = 0;
    Point blame = Point::Zero();
  };

  static double chord_slope(const Kink& kink) { return 0.5 + 0.5 * kink.centre / kink.radius; }
  static double chord_height(const Kink& kink, double slope) {
    return slope * (kink.radius - kink.centre);
  }

  void file(const Kink& kink, Cell& cell) const {
    if (kink.centre >= kink.radius) {
      cell.settled.noalias() += rows_[kink.row] * C_.col(kink.row).transpose();
    } else if (kink.centre > -kink.radius) {
      cell.kinks.push_back(kink);
    }
  }

  Relaxation relax(const Cell& cell) const {
    Relaxation result{cell.settled, Output::Zero(C_.rows()),
                      cell.settled.transpose() * cell.box.centre};
    for (const Kink& kink : cell.kinks) {
      const double slope = chord_slope(kink), half = chord_height(kink, slope) / 2;
      const auto c = C_.col(kink.row);
      result.linear.noalias() += rows_[kink.row] * (slope * c.transpose());
      result.lift += half * c;
      result.spread += half * sizes_[kink.row];
      result.at_centre += std::max(kink.centre, 0.0) * c;
      result.blame += sizes_[kink.row] * slope * (1 - slope) * rows_[kink.row].cwiseAbs();
    }
    return result;
  }

  // Uses |u| >= <w, u> for the unit vector w to the centre, and splits F into its part along its
  // direction v at the centre and the rest, which matters only to second order.
  double bound(const Cell& cell, const Relaxation& relaxed) const {
    const Box& box = cell.box;
    const Point w = box.centre.normalized();
    const double nearest = w.dot(box.centre) - w.cwiseAbs().dot(box.radius);
    if (!(nearest > 0)) return std::numeric_limits<double>::infinity();
    const Output middle = relaxed.linear.transpose() * box.centre + relaxed.lift;
    const Output v =
        middle.norm() > 0 ? middle.normalized() : Output::Unit(middle.size(), 0).eval();
    const Point along = relaxed.linear * v;
    double across = 0;
    if constexpr (Outputs != 1) {
      const Point rest = (relaxed.linear - along * v.transpose()).rowwise().norm();
      across = (rest.dot(box.radius) + relaxed.spread + rounding_) / nearest;
    }
    const double room = std::sqrt(std::max(0.0, level_ * level_ - across * across));
    const double excess = std::max(overshoot(cell, relaxed, v, along - room * w),
                                   overshoot(cell, relaxed, -v, -along - room * w));
    if (excess <= 0 && across <= level_) return level_;
    return std::hypot(room + std::max(excess, 0.0) / nearest, across) * (1 + 1e-14);
  }

  static double highest(const Box& box, const Point& tilt) {
    return tilt.dot(box.centre) + tilt.cwiseAbs().dot(box.radius);
  }

  // A bound on the box for <v, F(u)> - room <w, u>, whose linear part under the chords' slopes is
  // `tilt`. Rows that pull down may take any slope in [0, 1]: one greedy pass picks better ones.
  double overshoot(const Cell& cell, const Relaxation& relaxed, const Output& v, Point tilt) const {
    const Box& box = cell.box;
    const double lift = v.dot(relaxed.lift) + relaxed.spread + rounding_;
    double best = highest(box, tilt);
    if (best + lift <= 0 || best + lift > relaxed.spread) return best + lift;
    for (const Kink& kink : cell.kinks) {
      const double c = v.dot(C_.col(kink.row));
      if (c >= 0) continue;
      const Point& row = rows_[kink.row];
      const double at_corner =
          kink.centre + row.dot((tilt.array() > 0).select(box.radius, -box.radius));
      const double change = c * ((at_corner > 0 ? 1 : 0) - chord_slope(kink));
      for (double share : {1.0, 0.3}) {
        const Point trial = tilt + share * change * row;
        if (const double value = highest(box, trial); value < best) {
          best = value, tilt = trial;
          break;
        }
      }
      if (best + lift <= 0) break;
    }
    return best + lift;
  }

  int dimensions_;
  std::vector<Point> rows_;
  Eigen::Matrix<double, Outputs, Eigen::Dynamic> C_;
  RowVector sizes_;
  Linear leaked_;
  double level_, alarm_, rounding_;
};

}  // namespace rkbs
