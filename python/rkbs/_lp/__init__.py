"""The linear program over a fixed set of atoms."""
