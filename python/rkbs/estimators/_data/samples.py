"""The sample sizes for statistics. Statistics that need similar precision share one size."""

# A partial dependence curve is a mean over this many rows. They are few, because each of them is
# predicted many times.
PROFILE_ROWS = 32
MOST_PROFILES = 16  # At most this many columns get a partial dependence curve, to bound the time.
# A mean, such as the mean squared slope, is taken over this many rows, which give it to within a
# few percent.
PROBE_ROWS = 500
# Candidates are compared, and intervals calibrated, on this many rows. These rank candidates as all
# rows would, and determine a 90% coverage to about half a percent.
SAMPLE_ROWS = 2500
# A column's quantiles are computed from this many rows, which reach far into its tails.
QUANTILE_ROWS = 20_000
