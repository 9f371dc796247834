"""The boot units, the agent's timer, and the copy of this code that they run."""
