"""The `bundle` playbook: one archive of drivers for a site with no registry."""
