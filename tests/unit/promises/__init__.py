"""What was written against a release keeps working, and what a release stored opens whole.

Each release's folder was written by that release's own code. Its files are never edited or made again.
"""

from pathlib import Path

RELEASE = Path(__file__).with_name("0.2.1")
