"""Pulling an image on the node, with containerd, podman or buildah."""
