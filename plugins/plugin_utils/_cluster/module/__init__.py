"""What a Module has in the cluster: its objects, its record and its plugin's Pods."""
