"""Reads manifests, native entries and bundles into drivers."""
