"""What the controller's packages share: the types that they hand to one another, text, time and waiting."""
