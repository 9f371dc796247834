"""`apply`, `status` and `remove` on one host: inspect it, decide, converge, and say what became of it."""
