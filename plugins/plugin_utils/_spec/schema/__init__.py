"""Files to YAML documents, the types that their fields may have, and how a problem with one is reported."""
