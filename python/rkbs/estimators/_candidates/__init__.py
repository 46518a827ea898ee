"""The kinds of model that a fit compares. `protocol` defines the interface that they share."""
