"""Whether a driver is for a node, and what it means for one kernel."""
