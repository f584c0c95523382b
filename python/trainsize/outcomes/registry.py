"""The types of outcome, by the name that `Pilot` takes."""

from trainsize.outcomes.base import Outcome, ValidationModel
from trainsize.outcomes.binary import Binary
from trainsize.outcomes.continuous import Continuous
from trainsize.outcomes.multiclass import Multiclass
from trainsize.outcomes.survival import TimeToEvent

_OUTCOME_TYPES: list[type[Outcome]] = [Binary, TimeToEvent, Continuous, Multiclass]
OUTCOMES = {outcome_type.name: outcome_type for outcome_type in _OUTCOME_TYPES}

# The defaults for a label, and for a time with an event.
DEFAULT = Binary.name
SURVIVAL = TimeToEvent.name


def get_validation_model(name: str) -> ValidationModel | None:
    """Return the outcome's validation model, or None if it has none or is not registered."""
    return OUTCOMES[name].validation_model if name in OUTCOMES else None
