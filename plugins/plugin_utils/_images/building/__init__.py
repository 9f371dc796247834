"""From a Dockerfile or a source tree to an image. A builder, wherever it is, gets one folder and runs its script."""
