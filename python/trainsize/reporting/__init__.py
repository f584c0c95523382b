"""The wording, tables and figures of a recommendation. Nothing is decided here."""
