"""The interface between `estimate` and a method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from trainsize.diagnostics import load_templates
from trainsize.errors import InputError, format_names
from trainsize.learners.base import Learner
from trainsize.methods.resampling import EstimationContext
from trainsize.outcomes.base import Outcome
from trainsize.results.records import MethodDescription, MethodResult

Options = dict[str, Any]


@dataclass(frozen=True)
class Method:
    """A way to estimate a learning curve.

    Attributes
    ----------
    estimate
        Takes an `EstimationContext`, and each of `option_defaults` as a keyword.
    templates
        Its "title", its "procedure" for a methods paragraph and, optionally, its "known_bias". They
        may name those options in braces. Each defaults to the message `NAME_method_KEY`.
    option_defaults
        The options of `options.METHOD` that apply to it, and their defaults.
    outcomes
        The names of the outcomes that it supports, or None for all.
    supports_learner
        Whether it is valid for a learner.
    supports_assurance
        Whether its curve describes single studies as well as the average one.
    adapt_options
        Resolves the options whose values depend on the pilot.
    """

    name: str
    estimate: Callable[..., MethodResult]
    templates: Mapping[str, str] = field(default_factory=dict)
    references: tuple[str, ...] = ()
    option_defaults: Mapping[str, Any] = field(default_factory=dict)
    outcomes: tuple[str, ...] | None = None
    supports_learner: Callable[[Learner], bool] = lambda learner: True
    supports_assurance: bool = False
    adapt_options: Callable[[EstimationContext, Options], Options] = lambda _, options: options

    def resolve_options(self, requested: Options, context: EstimationContext) -> Options:
        """Return a value for each of the method's options, taking `requested` over the default."""
        return self.adapt_options(context, {**self.option_defaults, **requested})

    def supports_outcome(self, outcome: Outcome) -> bool:
        return self.outcomes is None or outcome.name in self.outcomes

    def require_support(self, outcome: Outcome, learner: Learner) -> None:
        """Raise `InputError` unless the method, `outcome` and `learner` are compatible."""
        remedy = "The default method supports every outcome and learner."
        if not self.supports_outcome(outcome):
            raise InputError(
                f"`method={self.name!r}` takes only {format_names(self.outcomes or ())} outcomes; "
                f"got {outcome.name!r}. {remedy}"
            )
        if not self.supports_learner(learner):
            raise InputError(
                f"`method={self.name!r}` does not support `learner={learner.name!r}`. {remedy}"
            )
        if not learner.supports_outcome(outcome):
            raise InputError(f"`learner={learner.name!r}` cannot fit {outcome.name!r} outcomes.")

    def describe_run(
        self, learner: Learner, outcome: str, covariates: tuple[str, ...], settings: Options
    ) -> MethodDescription:
        """Return the description of a run with `settings`, for a report."""
        prefix = f"{self.name}_method_"
        templates = load_templates() | {prefix + key: text for key, text in self.templates.items()}
        return MethodDescription(
            title=templates[f"{prefix}title"].format(**settings),
            learner=learner.format_description(covariates, outcome),
            procedure=templates[f"{prefix}procedure"].format(**settings),
            references=(*learner.references, *self.references),
            known_bias=templates.get(f"{prefix}known_bias", "").format(**settings),
        )
