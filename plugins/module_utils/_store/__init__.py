"""What a node stores: the types of its records, their files, and objects by digest."""
