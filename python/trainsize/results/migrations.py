"""Convert a saved result to the next format version, without changing its numbers.

Each function describes two frozen formats, so it uses none of today's records, and of its templates
only the references. Keys that it does not know pass through, and the schema then rejects them.
"""

from collections.abc import Callable
from typing import Any

from trainsize.diagnostics import format_message

Document = dict[str, Any]

# Version 1 did not save the title and procedure of its methods, or its metrics.
VERSION_1_METHODS = {
    "disjoint": (
        "Disjoint replicates",
        "Classifiers were trained on disjoint parts of the pilot ({n_repeats} repeats), and their "
        "performance was extrapolated by the estimator of trainsize 0.1.0, which was calibrated "
        "on simulated populations only.",
    ),
    "eiv": (
        "Errors in variables",
        "The errors-in-variables method of Safo et al. (2015) was applied with {n_repeats} "
        "repeats of nested cross-validation and {n_bootstraps} bootstraps at each of seven sizes.",
    ),
    "learning_curve": (
        "Learning curve",
        "An inverse power law was fitted to held-out error rates over {n_repeats} subsets at each "
        "of eight sizes (Mukherjee et al. 2003).",
    ),
    "monte_carlo": (
        "Monte Carlo truth",
        "At each size, {n_repeats} studies were simulated from the population given in the "
        "settings, and assessed as in Safo et al. (2015).",
    ),
}
VERSION_1_AUC = {
    "name": "auc",
    "label": "AUC",
    "explanation": "AUC is the chance that the classifier ranks a sample of one class above one "
    "of the other: 0.5 is guessing and 1 is perfect.",
    "chance": 0.5,
    "highest": 1.0,
    "link": "probit",
    "tolerances": [0.05, 0.02, 0.01],
    "doubling": 0.02,
    "weak": 0.65,
    "useful": 0.7,
    "digits": 3,
    "ceiling": None,
}
VERSION_1_ACCURACY = VERSION_1_AUC | {
    "name": "accuracy",
    "label": "accuracy",
    "explanation": "Accuracy is the share of samples put in the right class.",
}
VERSION_1_SLOPE = VERSION_1_AUC | {
    "name": "slope",
    "label": "log odds per SD",
    "explanation": "Log odds per SD, the slope of Safo et al., is the log odds ratio per standard "
    "deviation of the classifier's score. It measures discrimination, and is not a calibration "
    "slope.",
    "chance": 0.0,
    "highest": None,
    "link": "identity",
    "tolerances": [0.5, 0.3, 0.1],
    "doubling": 0.2,
    "digits": 2,
    "ceiling": 50.0,
}

# Versions 1 and 2 saved no codes. A diagnostic gets the code of the first entry that has its
# verdict and a phrase of its sentence.
LEGACY_CODES = {
    "fail": {
        "No signal detectable": "no_signal",
        "No signal is shown": "reported_no_signal",
        "confounded with the batch": "batch_confounded",
        "The pilot already classifies": "classes_separable",
        "The published model classifies": "reported_separable",
        "The fitted error falls to 0": "infinite_asymptote",
        "held-out error does not fall": "error_not_decreasing",
        "estimated tolerance does not fall": "tolerance_not_decreasing",
        "better than shuffled labels": "permutation_test_failed",
    },
    "warn": {
        "detectable but weak": "weak_signal",
        "The signal is weak": "reported_weak_signal",
        "Condition 1": "condition_1_unmet",
        "Condition 2": "condition_2_unmet",
        "the smallest class has": "few_in_smallest_class",
        "events and": "few_events",
        "independent samples and": "few_samples",
        "close to unstable": "conditional_score_averaged",
        "was unstable": "conditional_score_unstable",
        "selected no feature": "many_empty_fits",
        "taken on trust": "reported_selection_bias",
        "published study's size is outside": "reported_outside_calibration_range",
        "calibrated this method": "outside_calibration_range",
    },
    "pass": {
        "better than chance": "signal_detected",
        "Chance alone would seldom": "reported_signal_detected",
        "The classes overlap": "classes_overlap",
        "Condition 1": "condition_1_met",
        "Condition 2": "condition_2_met",
        "the smallest class has": "enough_in_smallest_class",
        "events and": "enough_events",
        "independent samples and": "enough_samples",
        "was stable": "conditional_score_stable",
        "selected no feature": "few_empty_fits",
        "better than shuffled labels": "permutation_test_passed",
        "calibrated this method": "within_calibration_range",
    },
    "note": {
        "A published AUC says nothing": "calibration_not_reported",
        "not probabilities fitted by likelihood": "calibration_needs_likelihood",
        "tuned by the error rate": "calibration_needs_deviance",
        "the calibration slope has no finite value": "calibration_separable",
    },
}
LEGACY_STATUSES = {
    "no_signal": "no signal",
    "reported_no_signal": "no signal",
    "batch_confounded": "confounded",
}


def migrate_version_1(document: Document) -> Document:
    """Add the outcome, which was always binary. Several results were a comparison."""
    results = [_migrate_version_1_result(dict(result)) for result in document["results"]]
    return {"comparison": len(results) > 1, **document, "results": results}


def migrate_version_2(document: Document) -> Document:
    """Add each result's source and status, and a code to each diagnostic."""
    return document | {"results": list(map(_migrate_version_2_result, document["results"]))}


MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: migrate_version_1, 2: migrate_version_2}


def _migrate_version_1_result(result: Document) -> Document:
    method_result = dict(result["finding"])
    method, reasons = method_result.pop("method"), method_result.pop("refusals")
    slope_code = _find_legacy_code("fail", reasons.get("slope", ""))
    diagnostics = {
        "checks": method_result.pop("checks"),
        "refusals": reasons,
        "unbounded": ["slope"] if slope_code in ("classes_separable", "infinite_asymptote") else [],
    }
    (control, case), prevalence = result.pop("classes"), result.pop("prevalence")
    accuracy = VERSION_1_ACCURACY | {"chance": max(prevalence, 1 - prevalence)}
    return {
        "method": method,
        "learner": "scikit-learn" if "learner" in result["settings"] else "lasso",
        "batch": None,
        "account": _describe_version_1_method(method, result["settings"], result["covariates"]),
        "outcome": {
            "name": "binary",
            "title": f"{case} against {control}",
            "metrics": [VERSION_1_SLOPE, VERSION_1_AUC, accuracy],
            "main": "auc",
            "parts": [control, case],
            "shares": [1 - prevalence, prevalence],
        },
        **result,
        "finding": {
            "verdicts": diagnostics,
            "features": {},
            "next_step": None,
            "covariates": None,
            "spread_ratios": None,
            "withheld": {},
            **method_result,
            "curve": {"spread": "descriptive", **method_result["curve"]},
        },
    }


def _describe_version_1_method(method: str, settings: Document, covariates: list[str]) -> Document:
    title, procedure = VERSION_1_METHODS[method]
    references = ["mukherjee_reference"] if method == "learning_curve" else []
    references.append("safo_reference")
    if "learner" in settings:
        learner = f"The classifier was {settings['learner']}."
    else:
        l1_ratio = settings["l1_ratio"]
        penalty = "lasso" if l1_ratio == 1 else f"elastic-net (L1 ratio {l1_ratio})"
        loss = {"class": "error rate", "deviance": "deviance"}[settings["cv_loss"]]
        unpenalised = f", with {', '.join(covariates)} unpenalised" if covariates else ""
        learner = (
            f"The model was {penalty} logistic regression (glmnet; Friedman et al. 2010), tuned by "
            f"the 5-fold cross-validated {loss}{unpenalised}."
        )
        references.insert(0, "glmnet_reference")
    return {
        "title": title,
        "learner": learner,
        "procedure": procedure.format(**settings),
        "references": list(map(format_message, references)),
        "tendency": "",
    }


def _migrate_version_2_result(result: Document) -> Document:
    method_result, diagnostics = result["finding"], result["finding"]["verdicts"]
    reasons = {
        metric: _convert_sentence("fail", sentence)
        for metric, sentence in diagnostics["refusals"].items()
    }
    codes = [
        reason["code"] for name, reason in reasons.items() if name not in diagnostics["unbounded"]
    ]
    checks = [
        {"code": _find_legacy_code(check["verdict"], check["sentence"]), "values": {}, **check}
        for check in diagnostics["checks"]
    ]
    status = LEGACY_STATUSES.get(codes[0], "no trend") if codes else "estimable"
    source = "simulation" if result["pilot_size"] is None else "pilot"
    return {
        "source": "reported" if result["method"] == "reported" else source,
        **result,
        "outcome": {"is_case_class_known": True, **result["outcome"]},
        "notes": [
            {"code": "text", "severity": "note", "values": {}, "text": sentence}
            for sentence in result["notes"]
        ],
        "finding": {
            **method_result,
            "verdicts": {"status": status, **diagnostics, "checks": checks, "refusals": reasons},
            "withheld": {
                measure: _convert_sentence("note", sentence)
                for measure, sentence in method_result["withheld"].items()
            },
        },
    }


def _convert_sentence(severity: str, sentence: str) -> Document:
    code = _find_legacy_code(severity, sentence)
    return {"code": code, "severity": severity, "values": {}, "text": sentence}


def _find_legacy_code(severity: str, sentence: str) -> str:
    """Return the code of a saved sentence, or "text" if no release wrote it."""
    return next(
        (code for phrase, code in LEGACY_CODES[severity].items() if phrase in sentence), "text"
    )
