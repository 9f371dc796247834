"""The node's Prometheus metrics."""
