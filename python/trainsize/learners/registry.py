"""The learners that `estimate` accepts by name."""

from typing import Any

from trainsize.errors import InputError, format_names
from trainsize.learners.base import Learner
from trainsize.learners.forest import Forest
from trainsize.learners.lasso import Lasso
from trainsize.learners.ridge import Ridge
from trainsize.learners.scikit_learn import ScikitLearn

DEFAULT_LEARNER = Lasso.name
LEARNERS: dict[str, type[Learner]] = {learner.name: learner for learner in (Lasso, Ridge, Forest)}


def get_learner_class(learner: Any) -> type[Learner]:
    """Return the class for a registered name, a scikit-learn estimator, or None (the default)."""
    if hasattr(learner, "get_params") and not isinstance(learner, type):
        return ScikitLearn
    name = DEFAULT_LEARNER if learner is None else learner
    if not isinstance(name, str) or name not in LEARNERS:
        allowed = f"{format_names(LEARNERS)} or an instance of a scikit-learn estimator"
        raise InputError.from_argument("learner", allowed, learner)
    return LEARNERS[name]


def choose_learner(learner: Any, **options: Any) -> Learner:
    """Build a learner from those `options` that apply to it; omitted ones take their defaults."""
    learner_class = get_learner_class(learner)
    if learner_class is ScikitLearn:
        return ScikitLearn(learner)
    names = learner_class.default_traits.option_names
    return learner_class.from_options(**{name: options[name] for name in names if name in options})
