"""One look at the node, and what that says about each driver."""
