"""Reaching the API server: options, kubeconfigs and requests."""
