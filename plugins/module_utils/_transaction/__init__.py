"""The steps that change a node, and the journal by which all of them happen or none."""
