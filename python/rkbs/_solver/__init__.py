"""The solver. Begin at `loop`, which reads as docs/method.md does."""
