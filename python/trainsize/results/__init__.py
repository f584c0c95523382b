"""The curve that every method produces, the answers computed from it, and its saved format."""
