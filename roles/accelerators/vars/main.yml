---
# Where the tasks register each phase's result, in the phases' order.
_accelerators_registered:
  survey: accelerators_surveyed
  make_way: accelerators_cleared
  prepare: accelerators_prepared
  deploy: accelerators_result
