"""What a node can be asked to do: converge, boot, recover, repair, prepare devices."""
