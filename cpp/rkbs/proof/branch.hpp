// Branch and bound over boxes, for any geometry that can bound g on one.
//
// A geometry supplies a type Cell with a member `box`, and:
//   roots()             cells that cover everything that matters
//   examine(cell)       a Finding; it may narrow the cell's own state, which its halves inherit
//   halve(cell, axis, side, half)   makes `half` the lower (-1) or upper (+1) half of the cell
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

struct Finding {
  enum Kind { kCleared, kAboveAlarm, kOpen } kind;
  int axis = 0;                 // along which to halve an open cell
  Point point = Point::Zero();  // where g is above the alarm
};

struct Exploration {
  bool complete = true;       // every cell is cleared: no highest peak above the level is in it
  std::vector<Point> alarms;  // points at which g is above the alarm
  Index cells = 0;

  bool undecided() const { return !complete && alarms.empty(); }
};

inline constexpr double kSmallestBox = 0x1p-44;   // against its centre: halving must stay exact
inline constexpr Index kCellsBetweenChecks = 64;  // of the clock, which costs as much as a cell
inline constexpr Index kCellsForEachShare = 4;    // the most that the serial first phase examines

// Depth first from one cell, up to the first alarm.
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
      if (finding.kind == Finding::kAboveAlarm) return {false, {finding.point}, result.cells};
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

// Halves breadth first until there are enough cells to share out, and explores each with at most
// `budget` cells of its own. The shares do not depend on the number of threads. One share that is
// left undecided ends the whole, since no proof can follow.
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
    if (finding.kind == Finding::kAboveAlarm) {
      total.complete = false;
      total.alarms.push_back(finding.point);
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
  if (undecided) return {false, total.alarms, total.cells};  // how far the others got is chance
  for (const Exploration& part : parts) {
    total.complete &= part.complete;
    total.alarms.insert(total.alarms.end(), part.alarms.begin(), part.alarms.end());
    total.cells += part.cells;
  }
  return total;
}

}  // namespace rkbs
