"""One small coordinator for each job: they join the input, the images, the cluster and the node."""
