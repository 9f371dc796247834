"""Building an image as a Job, and what that leaves on the Module's record."""
