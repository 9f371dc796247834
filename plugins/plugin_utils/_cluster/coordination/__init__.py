"""How jobs that share only the cluster take turns, keep to one budget and write one report."""
