"""Hardware: facts, discovery, SR-IOV and work queues."""
