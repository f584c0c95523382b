"""Those, or objects, to a checked and prepared `Pilot`. Nothing later validates data."""
