"""A driver and its fields, the same for a KMM Module and a native entry."""
