"""From the desired drivers and one observation to a list of steps. Pure, so the controller runs it too."""
