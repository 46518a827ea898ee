#include "rkbs/network/radial.hpp"

#include <algorithm>
#include <utility>

namespace rkbs {
namespace {

constexpr double kLeastRadius = 1e-150;  // a profile with a corner at 0 has no slope in n there
// The output layer's squared norm is looked for between these powers of two, in squared units.
constexpr int kLeastPower = -24, kMostPower = 40;
constexpr int kBisections = 36;  // bring the maximum, which is flat, down to rounding

}  // namespace

std::pair<double, double> Radial::at(double n) const {
  const double r = std::max(std::sqrt(n) / unit_, kLeastRadius), reach = logarithm_.reach();
  const auto [value, slope] = logarithm_.at(r);
  if (r > reach) return {value - decay_ * std::log(r / reach), -decay_ / (2 * n)};
  return {value, slope / (2 * r * unit_ * unit_)};
}

// Nothing makes the maximum unique, so each that a scan brackets is refined.
double Radial::best_output(double n) const {
  const auto rises = [&](double v) { return 0.5 / v + log_slope(n + v) > 0; };
  double best = 0, highest = -std::numeric_limits<double>::infinity();
  bool rose = true;
  for (int power = kLeastPower; power <= kMostPower; ++power) {
    double high = std::ldexp(unit_ * unit_, power), low = high / 2;
    const bool rising = power < kMostPower && rises(high);
    if (std::exchange(rose, rising) && !rising) {
      for (int i = 0; i < kBisections; ++i) {
        const double middle = (low + high) / 2;
        (rises(middle) ? low : high) = middle;
      }
      const double value = 0.5 * std::log(low) + log_value(n + low);
      if (value > highest) best = low, highest = value;
    }
  }
  return best;
}

}  // namespace rkbs
