"""The check of every unused column against the held-out score."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import trainsize as ts
from studies.confounders import (
    build_pilot,
    draw_batches,
    draw_labels,
    draw_noise,
    draw_pilot,
    run_pooled_pilot,
)
from trainsize.methods.confounding import measure_column_effect
from trainsize.methods.resampling import EstimationContext
from trainsize.preprocessing.sheet import Role, UnusedColumn

RNG = np.random.default_rng(7)
Y = draw_labels(RNG, 160)
BATCHES = draw_batches(RNG, Y, 0.8)
NOISE, BATCH_EFFECT = draw_noise(RNG, 160)[:, :120], 0.7 * draw_noise(RNG, 2)[BATCHES, :120]
SIGNAL = np.outer(Y, np.arange(120) < 6)


def estimate_quickly(pilot, **options):
    return ts.estimate(pilot, **{"n_repeats": 3, "n_jobs": 1} | options)


def build_binary_pilot(x, columns, **options):
    sheet = pd.DataFrame({"status": np.where(Y, "case", "control"), **columns})
    return build_pilot(x, sheet, label="status", **options)


def get_confounding_check(fit):
    (check,) = [check for check in fit.adequacy if check.name == "Confounding"]
    return check


def test_column_effect_matches_least_squares(monkeypatch):
    scores = Y + 2 * BATCHES + NOISE[:, 0]
    monkeypatch.setattr(EstimationContext, "held_out_scores", scores[:, None])
    context = EstimationContext(ts.Pilot(NOISE, Y), None, None, RNG)
    effect = measure_column_effect(context, UnusedColumn("qzx", Role.UNKNOWN, BATCHES, False))
    before = sm.OLS(scores, sm.add_constant(Y)).fit()
    after = sm.OLS(scores, sm.add_constant(np.column_stack([Y, BATCHES]))).fit()
    assert np.log(effect.p_value) == pytest.approx(np.log(after.pvalues[2]))
    assert effect.outcome_t == pytest.approx(after.tvalues[1])
    assert effect.attenuation == pytest.approx(1 - after.params[1] / before.params[1])


@pytest.mark.parametrize(
    ("kind", "name", "code", "column"),
    [
        ("batch, 85:15", "SITEID", "confounder_explains_signal", "SITEID"),
        ("batch of A and B", "batch", "confounder_explains_signal", "batch"),
        ("site called WT Sanger", "site", "confounder_explains_signal", "site"),
        ("batch, 85:15", "qzx", "confounder_unresolved", "qzx"),
        ("25 small batches", "qzx", "confounder_explains_signal", "qzx"),
        ("drift", "run_order", "confounder_explains_signal", "run_order"),
        ("drift", "qzx", "confounder_explains_signal", "qzx"),
        ("TPM at two depths", None, "confounder_explains_signal", "sequencing_depth"),
        ("log ratios at two depths", None, "confounder_explains_signal", "sequencing_depth"),
        ("two detection limits", None, "confounder_explains_signal", "detection_limit"),
    ],
)
def test_confounded_noise_is_not_estimable_and_the_column_is_named(kind, name, code, column):
    fit = estimate_quickly(draw_pilot(kind, 0, name))
    check = get_confounding_check(fit)
    assert (check.code, check.values["columns"]) == (code, [column])
    assert fit.sample_size().n is None
    assert column in fit.reason
    assert fit.next_step is None
    assert estimate_quickly(draw_pilot(kind, 0, name, batch=False)).reason is None


@pytest.mark.parametrize(
    ("kind", "group_count"),
    [
        ("4 samples a subject", 25),
        ("5 replicates, no column", 26),
        ("subjects in the ids", 30),
        ("cells", 26),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_replicated_noise_is_grouped_by_subject(kind, group_count, seed):
    assert draw_pilot(kind, seed).groups.max() + 1 == group_count


def test_weakly_associated_batch_that_passes_for_signal_is_found():
    assert estimate_quickly(draw_pilot("batch, 62:38", 3002, batch=False)).reason is None
    pilot = draw_pilot("batch, 62:38", 3002, "plate")
    assert pilot.batch_name is None  # p = 0.017
    check = get_confounding_check(estimate_quickly(pilot))
    assert (check.verdict, check.values["columns"]) == ("fail", ["plate"])


def test_unresolved_confounder_names_both_remedies_and_each_works():
    x, columns = NOISE + BATCH_EFFECT, {"qzx": BATCHES == 1}
    fit = estimate_quickly(build_binary_pilot(x, columns))
    assert all(word in fit.reason for word in ("'qzx'", "`batch`", "`ignore`"))
    fit.save("fit.json")
    assert ts.load("fit.json").summary() == fit.summary()
    assert (
        estimate_quickly(build_binary_pilot(x, columns, batch="qzx")).adequacy[0].code
        == "no_signal"
    )
    ignored = estimate_quickly(build_binary_pilot(x, columns, ignore="qzx"))
    assert ignored.sample_size() == estimate_quickly(build_binary_pilot(x, {})).sample_size()


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ({"label": "status"}, {"learner": "ridge"}),
        ({"label": "status"}, {"learner": "forest", "n_repeats": 2}),
        ({"label": "status"}, {"method": "eiv", "n_repeats": 1, "n_bootstraps": 4}),
        ({"label": "status"}, {"method": "learning_curve"}),
        ({"label": "status", "covariates": "age"}, {}),
        ({"label": "amount", "outcome": "continuous"}, {}),
        ({"label": "kind", "outcome": "multiclass"}, {}),
        ({"time": "months", "event": "dead"}, {}),
    ],
)
def test_confounder_is_found_for_every_outcome_learner_and_method(outcome, options):
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame(
        {
            "status": Y,
            "age": rng.normal(60, 10, 160),
            "amount": 2 * BATCHES + rng.normal(size=160),
            "kind": np.where(Y, "c", rng.choice(["a", "b"], 160)),
            "months": rng.exponential(np.where(BATCHES, 5, 30)),
            "dead": rng.random(160) < 0.8,
            "qzx": BATCHES,
        }
    )
    sheet = sheet[[*(name for name in outcome.values() if name in sheet), "qzx"]]
    fit = estimate_quickly(build_pilot(NOISE + BATCH_EFFECT, sheet, **outcome), **options)
    check = get_confounding_check(fit)
    assert (check.code, check.values["columns"]) == ("confounder_unresolved", ["qzx"])


@pytest.mark.parametrize("name", ["plate", "qzx"])
def test_partial_confounder_becomes_the_batch_and_the_unadjusted_size_is_reported(name):
    x, columns = NOISE + BATCH_EFFECT + 0.7 * SIGNAL, {name: BATCHES}
    fit = estimate_quickly(build_binary_pilot(x, columns))
    assert fit.table.equals(estimate_quickly(build_binary_pilot(x, columns, batch=name)).table)
    unadjusted = estimate_quickly(build_binary_pilot(x, {}))
    check = get_confounding_check(fit)
    assert (check.code, check.values["columns"]) == ("confounder_adjusted", [name])
    assert check.values["unadjusted_performance"] == unadjusted.table.auc.iloc[-1]
    assert check.values["unadjusted_size"] == unadjusted.plan().training
    assert f"{check.values['unadjusted_size']}." in fit.summary()


def test_real_prognosis_keeps_its_size_within_many_small_sites(shared):
    sheet = pd.read_csv(shared / "clinical_cohorts/tcga_glioma_rnaseq.csv").dropna(subset="os_time")
    sheet = sheet.sample(100, random_state=4)[["os_time", "os_event", "site"]]
    x = np.load(shared / "clinical_cohorts/tcga_glioma_rnaseq.npz")["x"][sheet.index, ::6]
    options = {"time": "os_time", "event": "os_event"}
    centred = estimate_quickly(build_pilot(x.astype(float), sheet, batch="site", **options))
    assert centred.adequacy[0].code == "no_signal"
    fit = estimate_quickly(build_pilot(x.astype(float), sheet, **options))
    check = get_confounding_check(fit)
    assert (fit.reason, check.code) == (None, "confounder_adjusted")
    assert 0.6 < fit.table.concordance.iloc[-1] < check.values["unadjusted_performance"]


def test_biological_column_is_left_alone_and_named():
    x = NOISE + BATCH_EFFECT
    fit = estimate_quickly(build_binary_pilot(x, {"subtype": BATCHES, "qzx": BATCHES}))
    assert fit.table.equals(estimate_quickly(build_binary_pilot(x, {})).table)
    check = get_confounding_check(fit)
    assert (check.code, check.values["columns"]) == ("confounder_biological", ["subtype"])


def test_number_from_which_the_label_was_cut_is_left_alone_and_named():
    numbers = np.abs(NOISE[:, -1]) * np.where(Y, 1, -1)
    pilot = build_binary_pilot(
        NOISE[:, :-1] + np.outer(numbers, np.arange(119) < 9), {"qzx": numbers}
    )
    assert {"columns": ["qzx"]} in [note.values for note in pilot.diagnostics]
    assert estimate_quickly(pilot).reason is None


def test_harmless_columns_change_no_number():
    order = np.argsort(np.argsort(Y, kind="stable"))  # a sheet sorted by class
    columns = {"idx": order, "qzx": BATCHES, "plate": np.arange(160) // 40, "RIN": NOISE[::-1, 0]}
    fit = estimate_quickly(build_binary_pilot(NOISE + 0.6 * SIGNAL, columns))
    assert fit.summary() == estimate_quickly(build_binary_pilot(NOISE + 0.6 * SIGNAL, {})).summary()


def test_markers_undetected_in_one_class_are_signal_and_not_missingness():
    x = NOISE + np.linspace(18, 26, 120) + np.outer(Y - 1, 3 * (np.arange(120) % 12 == 5))
    x[:, 5::12] = np.where(x[:, 5::12] < np.median(x[:, 5::12], axis=0), np.nan, x[:, 5::12])
    assert estimate_quickly(build_binary_pilot(x, {})).reason is None


@pytest.mark.slow
def test_pooled_cohort_in_files_is_protected_whatever_its_study_column_is_called(shared):
    sheet = pd.read_csv(shared / "cohorts/crc_shotgun.csv", index_col="sample")
    x = pd.DataFrame(np.load(shared / "cohorts/crc_shotgun.npz")["x"].astype(float), sheet.index)
    x.add_prefix("taxon").T.to_csv("taxa.csv")
    rng = np.random.default_rng(0)
    sheet = sheet[sheet.cancer_vs_control == 0].sample(140, random_state=0)
    studies = pd.factorize(sheet.study)[0]
    labels = np.where(rng.random(140) < np.where(studies % 2, 0.85, 0.15), "case", "control")

    def estimate_with(**columns):
        pd.DataFrame({"status": labels, **columns}, sheet.index).to_csv("sheet.csv")
        return estimate_quickly(ts.read_pilot("taxa.csv", "sheet.csv", label="status"))

    assert estimate_with().reason is None
    named, renamed = estimate_with(study=sheet.study), estimate_with(qzx=sheet.study)
    assert renamed.reason == named.reason.replace("study", "qzx")
    assert renamed.table.equals(named.table)
    assert "qzx" in estimate_with(qzx=studies).reason


@pytest.mark.slow
def test_recoded_study_is_found_where_the_score_hardly_shows_it(shared):
    is_estimable = run_pooled_pilot("cohorts/crc_shotgun", "study", 1000)
    assert [name for name, value in is_estimable.items() if value] == ["omitted"]


@pytest.mark.parametrize("seed", range(3))
def test_depth_is_found_in_log_ratios_whose_totals_follow_a_few_taxa(seed):
    rng = np.random.default_rng(seed)
    abundances = rng.lognormal(0, 2.5, 120) * rng.gamma(0.7, 1, NOISE.shape)
    logged = np.log(rng.poisson(np.where(Y, 9, 3)[:, None] * abundances) + 0.5)
    fit = estimate_quickly(ts.Pilot(logged - logged.mean(axis=1, keepdims=True), Y))
    assert "sequencing_depth" in get_confounding_check(fit).values["columns"]
    assert fit.sample_size().n is None


@pytest.mark.parametrize("spelling", ["zero", "limit"])
def test_detection_limit_is_found_in_a_panel_without_blanks(spelling):
    logged, limits = np.linspace(20.5, 24, 40) + NOISE[:, :40], 20 + Y[:, None]
    x = np.maximum(logged, limits) if spelling == "limit" else 2**logged * (logged > limits)
    fit = estimate_quickly(ts.Pilot(x, Y))
    assert "detection_limit" in get_confounding_check(fit).values["columns"]
    assert fit.sample_size().n is None


def test_batches_nested_in_the_classes_are_unresolved_only_if_they_differ():
    batches = 3 * Y + np.arange(160) % 3
    x = NOISE + np.random.default_rng(0).normal(size=(6, 120))[batches]
    columns = {"qzx": np.array(list("uvwxyz"))[batches]}
    check = get_confounding_check(estimate_quickly(build_binary_pilot(x, columns)))
    assert (check.code, check.values["columns"]) == ("confounder_unresolved", ["qzx"])
    assert estimate_quickly(build_binary_pilot(NOISE + SIGNAL, columns)).reason is None


def test_second_id_of_the_subjects_is_not_a_confounder():
    subjects = np.arange(160) // 8 * 2 + Y
    x = 0.4 * NOISE + np.random.default_rng(0).normal(size=(40, 120))[subjects] + 2 * SIGNAL
    pilot = build_binary_pilot(x, {"patient": subjects, "qzx": [f"u{k}" for k in subjects]})
    assert estimate_quickly(pilot).reason is None


@pytest.mark.parametrize("step", [0.13, 1e-9])
def test_clipped_array_values_imply_no_sequencing_depth(step):
    x = (np.linspace(1, 9, 120) + NOISE).clip(0)
    pilot = ts.Pilot(((x / step).round() * step * 1.04).round(6), Y)
    assert "sequencing_depth" not in [column.name for column in pilot.unused_columns]


def test_abundant_markers_that_raise_the_total_count_are_not_depth():
    means = np.geomspace(3000, 0.5, 120) * np.exp(0.4 * (NOISE + 1.2 * SIGNAL))
    fit = estimate_quickly(ts.Pilot(np.random.default_rng(0).poisson(means), Y))
    assert fit.reason is None
    assert "Confounding" not in [check.name for check in fit.adequacy]
