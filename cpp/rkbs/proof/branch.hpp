// Branch and bound over boxes, for any geometry that can bound g on a box.
//
// A geometry supplies a type Cell with a member `box`, and these functions:
//
//   roots()                        returns cells that cover every point that matters
//   examine(cell)                  returns a Finding, and may record in the cell what it has
//                                  proved, which the cell's halves inherit
//   halve(cell, axis, side, half)  makes `half` the lower (-1) or upper (+1) half of the cell
#pragma once

#include <deque>
#include <vector>

#include "rkbs/base/parallel.hpp"

namespace rkbs {

inline constexpr int kBoxDimensions = 8;
using Point = Eigen::Matrix<double, kBoxDimensions, 1>;

// Centres and radii are dyadic, so that halving is exact and halves cover their parent.
struct Box {
  Point centre = Point::Zero(), radius = Point::Zero();

  Box half(int axis, int side) const {
    Box result = *this;
    result.radius[axis] /= 2;
    result.centre[axis] += side * result.radius[axis];
    return result;
  }
};

// The result of examining a cell. A cleared cell needs no further work, and an open cell must be
// halved.
struct Finding {
  enum Kind { kCleared, kAboveCutoff, kOpen } kind;
  int axis = 0;                 // the axis along which to halve an open cell
  Point point = Point::Zero();  // for kAboveCutoff, the point that was found
};

struct Exploration {
  // Whether every cell was cleared, so that none holds a global maximum of |g| above the level.
  bool complete = true;
  std::vector<Point> above_cutoff;  // points at which g is above the cutoff
  Index cells = 0;

  bool undecided() const { return !complete && above_cutoff.empty(); }
};

// The least radius that is still halved, relative to the centre's largest coordinate. The limit
// keeps halving exact in floating point.
inline constexpr double kSmallestBox = 0x1p-44;
// The number of cells between two readings of the clock. A reading costs as much as a cell.
inline constexpr Index kCellsBetweenChecks = 64;
// The serial first phase of `explore` examines at most this many cells for each share of the work.
inline constexpr Index kCellsForEachShare = 4;

// Explores one cell depth first, up to the first point above the cutoff. It gives up undecided
// after `budget` cells, at a box that is too small to halve, or once `stop()` is true.
template <class Geometry, class Stop>
Exploration explore_cell(const Geometry& geometry, const typename Geometry::Cell& root,
                         Index budget, Stop stop) {
  struct Frame {
    typename Geometry::Cell cell;
    int axis = 0, halves_done = 0;
  };
  std::deque<Frame> path{{root}};
  Exploration result;
  for (Index depth = 0; depth >= 0;) {
    Frame& frame = path[depth];
    if (frame.halves_done == 0) {
      const Finding finding = geometry.examine(frame.cell);
      const Box& box = frame.cell.box;
      ++result.cells;
      if (finding.kind == Finding::kAboveCutoff) return {false, {finding.point}, result.cells};
      const bool tiny = finding.kind == Finding::kOpen &&
                        box.radius[finding.axis] < kSmallestBox * box.centre.cwiseAbs().maxCoeff();
      if (tiny || result.cells > budget || (result.cells % kCellsBetweenChecks == 1 && stop())) {
        return {false, {}, result.cells};
      }
      frame.axis = finding.axis;
      if (finding.kind == Finding::kCleared) frame.halves_done = 2;
    }
    if (frame.halves_done == 2) {
      --depth;
      continue;
    }
    if (++depth == std::ssize(path)) path.emplace_back();
    geometry.halve(frame.cell, frame.axis, 2 * frame.halves_done++ - 1, path[depth].cell);
    path[depth].halves_done = 0;
  }
  return result;
}

// Runs branch and bound in two phases. The first halves cells breadth first, until about `shares`
// are open. The second explores the open cells in parallel, each with its own `budget`. The
// division does not depend on the number of threads. If one share is left undecided, all others are
// stopped, because no proof can follow.
template <class Geometry>
Exploration explore(const Geometry& geometry, Index shares, Index budget, Control& control) {
  std::deque<typename Geometry::Cell> open = geometry.roots();
  Exploration total;
  for (; !open.empty() && std::ssize(open) < shares && total.cells < kCellsForEachShare * shares;
       ++total.cells) {
    if (control.expired()) return {false, {}, total.cells};
    auto cell = std::move(open.front());
    open.pop_front();
    const Finding finding = geometry.examine(cell);
    if (finding.kind == Finding::kCleared) continue;
    if (finding.kind == Finding::kAboveCutoff) {
      total.complete = false;
      total.above_cutoff.push_back(finding.point);
      continue;
    }
    for (int side : {-1, 1}) geometry.halve(cell, finding.axis, side, open.emplace_back());
  }
  std::vector<Exploration> parts(open.size());
  std::atomic<bool> undecided = false;
  control.for_each(std::ssize(open), [&](Index i) {
    parts[i] =
        explore_cell(geometry, open[i], budget, [&] { return undecided || control.expired(); });
    if (parts[i].undecided()) undecided = true;
  });
  // The other shares' results are dropped, because how far they got depends on the threads' timing.
  if (undecided) return {false, total.above_cutoff, total.cells};
  for (const Exploration& part : parts) {
    total.complete &= part.complete;
    total.above_cutoff.insert(total.above_cutoff.end(), part.above_cutoff.begin(),
                              part.above_cutoff.end());
    total.cells += part.cells;
  }
  return total;
}

}  // namespace rkbs
