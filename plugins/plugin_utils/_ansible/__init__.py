"""What the action plugins share. With them, this is all that knows Ansible's classes."""
