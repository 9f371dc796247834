"""A machine's Node: finding it, its labels and events, and cordoning and draining it."""
