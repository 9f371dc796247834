"""The API server, reached from the node with the kubelet's credential."""
