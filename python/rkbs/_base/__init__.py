"""Checks, seeds, budgets, and the one door to the native module."""
