"""The objects of the paper: spaces, weights, losses, functions and dual functions."""
