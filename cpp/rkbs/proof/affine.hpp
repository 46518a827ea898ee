// The branch-and-bound geometry for any network. It bounds g over a box of hidden parameters phi,
// by affine arithmetic.
//
// The best output layer has a closed form, which gives
//
//   |g| <= |C^T H(phi)| * exp(Weight::log_profile(|phi|^2)),
//
// where H holds the last hidden layer's values and a column of ones. The second factor is called
// the profile. Each unit's value is enclosed by an affine function of phi plus a remainder. The
// affine parts cancel between rows just as the values do, so the error is of second order in the
// box's size.
#pragma once

#include "rkbs/network/space.hpp"
#include "rkbs/proof/branch.hpp"

namespace rkbs {

class AffineBoxes {
 public:
  struct Cell {
    // The coordinates are the hidden parameters, in the inner order and divided by their scales.
    Box box;
  };

  AffineBoxes(const Space& space, const Matrix& X, const Matrix& C, double level, double cutoff);

  std::deque<Cell> roots() const;
  Finding examine(const Cell& cell) const;
  void halve(const Cell& whole, int axis, int side, Cell& half) const {
    half.box = whole.box.half(axis, side);
  }

  // Returns an upper bound on |g| over the box, for every output layer.
  double bound(const Box& box) const { return enclose(box).bound; }

 private:
  struct Range {
    double low = 0, high = 0;
  };
  struct Enclosure {
    // An upper bound on |g| over the box, and an estimate of g at its centre.
    double bound, estimate;
    // The range of the share of |C^T H|^2 that comes from the first unit of the last hidden layer.
    Range first_share;
  };
  Enclosure enclose(const Box& box) const;

  // The orientations (see network/cone.hpp) that a unit can have at the points of a box that lie in
  // the cone. In a space that is not monotone, every unit is unoriented.
  struct Orientations {
    bool rising = false, falling = false, unoriented = true;
  };

  // The orientations of the output layer's inputs. If all three flags of a unit are false, the box
  // misses the cone.
  std::vector<Orientations> orientations(const Box& box) const;

  // Returns a point of the cone that stands in for the box's centre, in the box's coordinates.
  Point representative(const Box& box) const;

  // Returns whether the box may hold a point at which every unit's incoming and outgoing weights
  // have equal norms. A rectifier is positively homogeneous, so scaling one set up and the other
  // down leaves the network unchanged. The highest peak has the scaling of least norm, at which the
  // two are equal.
  bool may_be_balanced(const Box& box, const Enclosure& enclosure) const;

  // Returns an upper bound on |g| over all hidden parameters of this norm or more.
  double tail_bound(double norm) const;

  const Space& space_;
  const Matrix &X_, &C_;
  double level_, cutoff_;
  // A rough measure of how fast g varies along each axis. A box is halved along the axis on which
  // its radius times the sensitivity is largest.
  Point sensitivity_;
};

}  // namespace rkbs
