// A weight with a user's own profile.
#pragma once

#include "rkbs/network/spline.hpp"
#include "rkbs/network/weight.hpp"

namespace rkbs {

// log rho is a spline in |theta| / unit. Beyond its reach, rho falls with the power `decay`.
class Radial final : public Weight {
 public:
  Radial(Spline logarithm, double unit, double decay)
      : logarithm_(std::move(logarithm)), unit_(unit), decay_(decay) {}

  double log_value(double n) const override { return at(n).first; }
  double log_slope(double n) const override { return at(n).second; }
  double best_output(double n) const override;
  double decay() const override { return decay_; }
  bool provable() const override { return false; }

 private:
  std::pair<double, double> at(double n) const;

  Spline logarithm_;
  double unit_, decay_;
};

}  // namespace rkbs
