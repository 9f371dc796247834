"""Which of a source's files one kernel needs. The controller and the node both use it."""
