"""What only the node can check before a change: symbols, signatures, free space, and who uses a module."""
