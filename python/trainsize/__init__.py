"""How many samples does a classifier need? Estimates from a pilot, a formula or a simulation."""

import lazy_loader

# The exports are listed once, in __init__.pyi. Loading them on first use keeps the command, and
# every worker process, from importing pandas and matplotlib for nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
