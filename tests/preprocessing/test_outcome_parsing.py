"""Parsing of survival, continuous and multiclass outcomes, and detection of their leakage."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trainsize as ts
from outcome_builders import get_note
from trainsize.outcomes.continuous import Continuous
from trainsize.outcomes.multiclass import Multiclass
from trainsize.outcomes.survival import TimeToEvent
from trainsize.preprocessing import association, column_names

N = 60
RNG = np.random.default_rng(0)
IDS = [f"S{k:02}" for k in range(N)]
X = pd.DataFrame(RNG.normal(size=(N, 12)).round(4), IDS).add_prefix("gene")
TIME = pd.Series(RNG.exponential(40, N).round(2), IDS, name="months")
EVENT = pd.Series(RNG.integers(2, size=N), IDS, name="status")
AGE = pd.Series(RNG.normal(60, 9, N).round(1), IDS, name="age")
DOSE = pd.Series(RNG.lognormal(size=N).round(3), IDS, name="ic50")
CLASSES = np.array(["Basal", "Her2", "LumA"] * (N // 3), dtype=object)
FOLLOW_UP = ts.Survival(TIME, EVENT)
Y = np.column_stack([TIME, EVENT])
WORDS = EVENT.map({0: "0:LIVING", 1: "1:DECEASED"})
THREE_STATES = EVENT.map({0: "Living", 1: "Died of Disease"}).mask(AGE > 68, "Died of Other Causes")


def assert_raises(message, *arguments, **options):
    with pytest.raises(ts.InputError, match=message):
        ts.Pilot(*arguments, **options)


def replace_cells(series, **cells):
    series = series.astype(object)
    series[list(cells)] = list(cells.values())
    return series


# Objects


def test_follow_up_is_joined_by_index_or_position():
    shuffled = ts.Survival(TIME.sample(frac=1, random_state=1), EVENT[::-1])
    records = np.rec.fromarrays([EVENT == 1, TIME], names=["dead", "months"])
    days = pd.to_timedelta(TIME, unit="D")
    for y in (
        shuffled,
        ts.Survival(list(TIME), EVENT.to_numpy()),
        records,
        ts.Survival(days, EVENT),
    ):
        assert ts.Pilot(X, y).y == pytest.approx(Y)
    assert np.array_equal(ts.Pilot(X.T, shuffled).y, Y)
    assert np.array_equal(ts.Pilot(X, Y, outcome="survival").y, Y)
    bare = ts.Pilot(X.to_numpy(), ts.Survival(TIME, EVENT[::-1]), AGE[::-1])
    assert np.array_equal(bare.y, Y)
    assert np.array_equal(bare.covariates[:, 0], AGE)


def test_missing_time_or_event_drops_sample_and_zero_time_is_kept():
    time = replace_cells(TIME, S01=np.nan, S02="[Not Available]", S03=-999, S04=0)
    pilot = ts.Pilot(X, ts.Survival(time, replace_cells(WORDS, S05="unknown").drop("S06")), AGE)
    assert list(pilot.samples[:3]) == ["S00", "S04", "S07"]
    assert pilot.y[1, 0] == 0
    assert np.array_equal(pilot.covariates[:, 0], AGE[pilot.samples])
    assert get_note(pilot, "follow_up_missing").values == {"count": 5}


@pytest.mark.parametrize(
    ("censored", "event"),
    [
        ("0:LIVING", "1:DECEASED"),
        ("Alive", "Dead"),
        (False, True),
        ("FALSE", "TRUE"),
        ("no", "Yes "),
        ("N", "Y"),
        ("0.0", "1.0"),
        ("0:DiseaseFree", "1:Recurred/Progressed"),
        ("0:CENSORED", "1:PROGRESSION"),
        ("0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR"),
        ("0:Not Recurred", "1:Recurred"),
        ("censored", "event"),
        ("censored", "uncensored"),
        ("no_recurrence", "recurrence"),
        ("relapse-free", "relapse"),
        ("NED", "DOD"),
        ("Living", "Died of Disease"),
        ("1 (alive)", "0 (dead)"),
        ("0:vivant", "1:mort"),
    ],
)
def test_event_spellings_are_decoded(censored, event):
    statuses = EVENT.map({0: censored, 1: event})
    for value in (statuses, statuses.astype("category")):
        assert np.array_equal(ts.Pilot(X, ts.Survival(TIME, value)).y, Y)


def test_synonyms_map_to_one_state():
    rng = np.random.default_rng(1)
    words = {0: ["Alive", "living", "Lost to follow-up"], 1: ["Dead", "DECEASED", "died"]}
    statuses = ts.Survival(TIME, [rng.choice(words[value]) for value in EVENT])
    for options in ({}, {"positive": "dead"}, {"negative": "Alive"}):
        assert np.array_equal(ts.Pilot(X, statuses, **options).y, Y)


@pytest.mark.parametrize(
    ("statuses", "message", "event"),
    [
        (EVENT + 1, "unclear which.*`positive`", 2),
        (EVENT.map({0: "R", 1: "P"}), "unclear which", "P"),
        (
            EVENT.map({0: "Died of other causes", 1: "Died of disease"}),
            "unclear",
            "Died of disease",
        ),
        ((1 - EVENT).rename("censored"), "either could mean.*`positive`", 0),
        (EVENT.rename("OS_censor"), "either could mean", 1),
        ((1 - EVENT).rename("CNSR"), "either could mean", 0),
        ((1 - EVENT).rename("overall_survival"), "either could mean", 0),
        ((EVENT == 0).rename("is_alive"), "either could mean", False),
    ],
)
def test_ambiguous_event_coding_requires_positive(statuses, message, event):
    assert_raises(message, X, ts.Survival(TIME, statuses))
    assert np.array_equal(ts.Pilot(X, ts.Survival(TIME, statuses), positive=event).y, Y)


def test_words_or_legend_override_ambiguous_column_name():
    for statuses in (WORDS.rename("censor"), (2 - EVENT).rename("status (1=dead, 2=censored)")):
        assert np.array_equal(ts.Pilot(X, ts.Survival(TIME, statuses)).y, Y)


def test_three_states_require_positive_or_negative():
    y = ts.Survival(TIME, THREE_STATES)
    assert_raises("3 states.*`positive`.*`negative`", X, y)
    specific = ts.Pilot(X, y, positive="died of disease")
    assert np.array_equal(specific.y[:, 1], THREE_STATES == "Died of Disease")
    assert "Other Causes" in get_note(specific, "censored_labels").values["labels"]
    for options in (
        {"negative": "Living"},
        {"positive": ["Died of Disease", "Died of Other Causes"]},
    ):
        assert np.array_equal(ts.Pilot(X, y, **options).y[:, 1], THREE_STATES != "Living")
    both = ts.Pilot(X, y, positive="Died of Disease", negative="Living")
    assert list(both.samples) == list(AGE.index[AGE <= 68])
    assert_raises("not among", X, y, positive="relapse")
    misspelled = ts.Survival(TIME, replace_cells(THREE_STATES, S00="Died of Desease"))
    assert_raises("nearly", X, misspelled, positive="Died of Disease")


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        (replace_cells(TIME, S07=-3), EVENT, r"'months' is negative \(-3\) for sample 'S07'"),
        (replace_cells(TIME, S07=">60"), EVENT, "'>60' for sample 'S07'"),
        (replace_cells(TIME, S07=np.inf), EVENT, "finite number"),
        (pd.date_range("2020", periods=N), EVENT, "not a date"),
        (EVENT, TIME, "swapped"),
        (WORDS, TIME, "swapped"),
        (TIME, 0 * EVENT, "no events"),
        (0 * TIME + 5, EVENT, "5 for every sample"),
        (TIME.where(EVENT == 1), EVENT, "censored samples.*time to last contact"),
        (TIME.where(EVENT == 0), EVENT, "events.*time to the event"),
        (TIME, EVENT.where(EVENT == 1), "marks only events"),
        (TIME.to_numpy()[1:], EVENT, "59 times but 60 events"),
        (TIME, EVENT.reset_index(drop=True), "cannot be joined"),
        (Y, EVENT, "one column"),
    ],
)
def test_invalid_follow_up_raises_with_remedy(time, event, message):
    with pytest.raises(ts.InputError, match=message):
        ts.Pilot(X, ts.Survival(time, event))


def test_follow_up_without_censoring_is_accepted():
    assert ts.Pilot(X, ts.Survival(TIME, ["dead"] * N)).y[:, 1].all()


def test_outcome_type_must_match_values():
    assert_raises("Leave `outcome` out", X, FOLLOW_UP, outcome="continuous")
    assert_raises("`time` and `event`", X, TIME, outcome="survival")
    assert_raises(r"Survival\(time, event\)", X, Y)
    assert_raises('`outcome="multiclass"`.*`positive`', X, CLASSES)
    for outcome in (None, "multiclass"):
        with pytest.raises(ts.InputError, match=r'`outcome="continuous"`.*`time=`') as caught:
            ts.Pilot(X, TIME, outcome=outcome)
        assert "positive" not in str(caught.value)


def test_continuous_outcome_is_joined_and_missing_values_dropped():
    values = replace_cells(DOSE, S01="NA", S02=None, S03=-999, S04=" 2.5")[::-1]
    pilot = ts.Pilot(X, values, outcome="continuous")
    assert list(pilot.y) == [DOSE.iloc[0], 2.5, *DOSE[5:]]
    change = np.linspace(-100, 77, N).round()
    change[1] = -99  # a real value here, among others like it
    assert np.array_equal(ts.Pilot(X, change, outcome="continuous").y, change)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (EVENT, "only two values, 0 and 1.*Leave `outcome` out"),
        (EVENT == 1, "only two values"),
        (CLASSES, "'Basal'.*multiclass"),
        (replace_cells(DOSE, S09=">10"), "'ic50' is '>10' for sample 'S09'"),
        (0 * DOSE + 3, "3 for every sample"),
        (DOSE * np.nan, "no value"),
    ],
)
def test_invalid_continuous_outcome_raises(y, message):
    assert_raises(message, X, y, outcome="continuous")


def test_classes_are_normalised_and_sorted_naturally():
    typed = [name.upper() + " " if k % 4 == 3 else name for k, name in enumerate(CLASSES)]
    pilot = ts.Pilot(X, [*typed[:-1], "Not Reported"], outcome="multiclass")
    assert pilot.classes == ("Basal", "Her2", "LumA")
    assert list(pilot.y) == ([0, 1, 2] * (N // 3))[:-1]
    numbered = ts.Pilot(X, [10, 9.0, "2"] * (N // 3), outcome="multiclass")
    assert numbered.classes == ("class 2", "class 9", "class 10")
    similar = ["LumA-like", "LumB-like", "Basal"]
    assert len(ts.Pilot(X, similar * (N // 3), outcome="multiclass").classes) == 3


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["tumour", "tumor", "normal", "adenoma"] * 15, "'tumor' and 'tumour' are nearly the same"),
        ([*CLASSES[:-1], "Lum A"], "nearly the same"),
        ([*CLASSES[:-1], "Basel"], "nearly the same"),
        (EVENT, "three classes or more"),
    ],
)
def test_invalid_classes_raise(y, message):
    assert_raises(message, X, y, outcome="multiclass")


def test_positive_is_rejected_for_multiclass_and_continuous():
    assert_raises("`positive`", X, CLASSES, outcome="multiclass", positive="Her2")
    assert_raises("`positive`", X, DOSE, outcome="continuous", positive=1)


@pytest.mark.parametrize("code", [9, 99, 999, -9, -1, 88, "9 = unknown"])
@pytest.mark.parametrize(
    ("event", "options"),
    [
        (EVENT, {}),
        (EVENT, {"positive": 1}),
        (EVENT, {"negative": 0}),
        (EVENT + 1, {"positive": 2}),
        (WORDS, {}),
    ],
)
def test_missing_code_in_event_drops_sample(event, options, code):
    pilot = ts.Pilot(X, ts.Survival(TIME, replace_cells(event, S00=code, S01=code)), **options)
    assert np.array_equal(pilot.y, Y[2:])
    assert list(get_note(pilot, "follow_up_missing").samples) == ["S00", "S01"]


DATES = pd.Series(pd.Timestamp("2003-05-17") + pd.to_timedelta((TIME * 25).round(), unit="D"))
EPOCH_DAYS = (DATES - pd.Timestamp("1970-01-01")).dt.days
DIGIT_FORMATS = ["%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y", "%Y%m", "%Y%m%d%H%M"]
TEXT_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%Y.%m", "%Y"]


@pytest.mark.parametrize(
    "time",
    [
        *(DATES.dt.strftime(spec) for spec in DIGIT_FORMATS + TEXT_FORMATS),
        *(DATES.dt.strftime(spec).astype(int) for spec in DIGIT_FORMATS),
        replace_cells(DATES.dt.strftime("%Y%m%d"), S00=0, S01="20199999", S02=None),
        DATES,
        DATES.to_numpy(),
        DATES.dt.date,
        DATES.dt.tz_localize("UTC"),
        DATES.dt.year + DATES.dt.day_of_year / 366,
        EPOCH_DAYS + 25_569,
        EPOCH_DAYS + 25_569.375,
        EPOCH_DAYS * 86_400,
        EPOCH_DAYS * 86_400_000,
        EPOCH_DAYS.rename("lastContactDate"),
    ],
)
def test_dates_as_times_raise(time):
    with pytest.raises(ts.InputError, match="a date"):
        ts.Survival(time, EVENT)


@pytest.mark.parametrize("units_per_day", [1, 24, 1440, 86_400])
@pytest.mark.parametrize("mean_days", [3, 20, 100, 700, 3000])
def test_durations_in_any_unit_are_not_dates(mean_days, units_per_day):
    rng = np.random.default_rng(mean_days)
    for n in (24, 200):
        days = rng.exponential(mean_days, n)
        for time in (days, days.round(), np.minimum(days, mean_days / 3), 7 * np.ceil(days / 7)):
            assert len(ts.Survival((time * units_per_day).round(), np.ones(n))) == n


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("age_days", 27_000, 37_000), ("minutes", 30_000, 50_000), ("days", 1900, 2050)],
)
def test_named_unit_allows_times_in_a_range_of_dates(name, low, high):
    time = pd.Series(np.linspace(low, high, N).round(), IDS, name=name)
    assert np.array_equal(ts.Pilot(X, ts.Survival(time, EVENT)).y[:, 0], time)


@pytest.mark.parametrize(
    ("id_format", "tumour", "normal"),
    [
        ("TCGA-AB-{:04}-{}", "01A", "11A"),
        ("TCGA.AB.{:04}.{}", "06", "10"),
        ("TCGA-AB-{:04}-{}-11R-A12P-07", "01A", "11B"),
        ("TARGET-20-PA{:04}-{}", "09A", "14A"),
    ],
)
def test_normal_tissue_is_dropped_for_survival_only(id_format, tumour, normal):
    patients = np.r_[0:50, 0:10]
    ids = [id_format.format(k, tumour if row < 50 else normal) for row, k in enumerate(patients)]
    x, follow_up = X.set_axis(ids), ts.Survival(*Y[patients].T)
    pilot = ts.Pilot(x, follow_up, AGE.to_numpy())
    assert np.array_equal(pilot.y, Y[:50])
    assert np.array_equal(pilot.covariates[:, 0], AGE[:50])
    assert list(get_note(pilot, "normal_tissue_dropped").samples) == ids[50:]
    assert len(ts.Pilot(x, np.arange(N) < 50).y) == N
    normals = [id_format.format(k, normal) for k in range(N)]
    assert len(ts.Pilot(X.set_axis(normals), ts.Survival(*Y.T)).y) == N


def test_normal_tissue_is_read_from_sample_type_column():
    sample_type = np.where(np.arange(N) < 50, "Primary Tumor", "Solid Tissue Normal")
    assert np.array_equal(ts.Pilot(X.assign(kind=sample_type), FOLLOW_UP).y, Y[:50])


# Leakage


@pytest.mark.parametrize(
    "leak",
    [
        TIME,
        (TIME * 30.44).round(),
        (TIME / 12).round(),
        np.log(TIME),
        -TIME,
        TIME > 30,
        TIME.where(AGE > 55),
        TIME.where(AGE > 60, TIME * np.linspace(0.01, 0.3, N)) / 12,
        EVENT,
        1 - EVENT,
        WORDS,
    ],
)
def test_recoded_follow_up_as_covariate_raises(leak):
    leak = (leak * 1).rename("z")
    assert_raises("'z' gives away the follow-up time or the event", X, FOLLOW_UP, leak)


def test_follow_up_time_as_covariate_of_binary_event_raises():
    for label, column_name in (
        (EVENT, "os_months"),
        (WORDS, "time"),
        (EVENT.rename("relapse"), "time"),
    ):
        assert_raises("titled as follow-up.*`time=`", X, label, TIME.rename(column_name))
    time_course = ts.Pilot(X, EVENT.map({0: "control", 1: "treated"}), TIME.rename("time"))
    assert time_course.covariate_names == ("time",)


def test_survival_time_as_continuous_outcome_is_noted():
    pilot = ts.Pilot(X, TIME.rename("OS_MONTHS"), outcome="continuous")
    assert get_note(pilot, "censoring_ignored").values == {"column": "OS_MONTHS"}


def test_unnamed_covariates_are_numbered():
    unnamed = np.column_stack([AGE, DOSE])
    assert ts.Pilot(X, FOLLOW_UP, unnamed).covariate_names == ("covariate 1", "covariate 2")


def test_other_endpoint_as_covariate_raises():
    assert_raises("titled as follow-up", X, FOLLOW_UP, (AGE > 60).rename("DFS_STATUS"))


@pytest.mark.parametrize(
    ("y", "outcome", "copy"),
    [
        (FOLLOW_UP, None, TIME / 40.0001),
        (FOLLOW_UP, None, EVENT - 0.4321),
        (DOSE, "continuous", np.log(DOSE)),
        (DOSE, "continuous", 1.2345 - DOSE),
        (CLASSES, "multiclass", np.tile([0.1234, 2.1234, 1.1234], N // 3)),
        (CLASSES, "multiclass", (CLASSES == "Her2") + 0.1234),
    ],
)
def test_outcome_copy_raises_as_feature_and_covariate(y, outcome, copy):
    assert_raises("'z' is the .* or a copy", X.assign(z=copy), y, outcome=outcome, include="z")
    assert_raises("'z' gives away", X, y, pd.DataFrame({"z": copy}, IDS), outcome=outcome)


@pytest.mark.parametrize("seed", range(5))
def test_strong_predictors_and_sparse_counts_are_not_leakage(seed):
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=30)
    x = np.column_stack([risk, rng.poisson(0.1, (30, 3000))])
    time = np.minimum(rng.exponential(np.exp(-1.5 * risk)), 1)
    clinical = np.column_stack([risk + rng.normal(size=30), rng.random(30) < 0.2])
    outcomes = {
        "survival": ts.Survival(time, time < 1),
        "continuous": risk + rng.normal(0, 0.3, 30),
        "multiclass": rng.permutation([0] * 14 + [1] * 14 + [2] * 2),
    }
    for outcome, y in outcomes.items():
        assert ts.Pilot(x, y, clinical, outcome=outcome, scale="none").x.shape == x.shape


def test_follow_up_column_names_are_distinguished_from_genes():
    follow_up = "OS.time DFI.time t.dmfs e.rfs surv_time OStime EFS_MONTHS days_to_death cens PFI"
    assert all(map(column_names.is_follow_up_name, follow_up.split()))
    others = "FOS OS9 TTR EFS DSS1 SURF1 MOS TIMELESS relapse er_status age_years time"
    assert not any(map(column_names.is_follow_up_name, [*others.split(), "survival motor neuron"]))


def test_association_test_matches_pearson_and_kruskal_wallis():
    rng = np.random.default_rng(2)
    level, y, groups = rng.integers(4, size=N), rng.integers(3, size=N), np.arange(N)

    def compute_p_value(outcome):
        return association.compute_levels_p_value(outcome, level, 0 * level, groups)

    table = stats.chi2_contingency(pd.crosstab(y, level))
    expected = stats.chi2.sf(table.statistic * (N - 1) / N, table.dof)
    assert compute_p_value(Multiclass(y, ("a", "b", "c"))) == pytest.approx(expected)
    ranked = stats.kruskal(*(DOSE[level == k] for k in range(4)))
    assert compute_p_value(Continuous(DOSE.to_numpy())) == pytest.approx(ranked.pvalue)


def test_association_p_value_is_uniform_when_only_censoring_differs():
    rng = np.random.default_rng(5)
    level, p_values = np.arange(200) % 4, []
    for _ in range(300):
        death, end = rng.exponential(size=200), rng.uniform(0, 1 + level)
        outcome = TimeToEvent(np.column_stack([np.minimum(death, end), death < end]))
        p_values.append(
            association.compute_levels_p_value(outcome, level, 0 * level, np.arange(200))
        )
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_associated_batch_is_detected_for_every_outcome():
    rng = np.random.default_rng(3)
    plate = np.where(rng.random(N) < 0.9, CLASSES == "Her2", CLASSES == "LumA")
    table = X.assign(plate=np.where(plate, "p1", "p2"), site=rng.choice(["a", "b"], N))
    outcomes = {
        "multiclass": CLASSES,  # the middle class, which a test of the codes' means would miss
        "continuous": DOSE * np.where(plate, 8, 1),
        "survival": ts.Survival(TIME * np.where(plate, 0.1, 1), EVENT),
    }
    for outcome, y in outcomes.items():
        assert ts.Pilot(table, y, outcome=outcome).batch_name == "plate"
    assert ts.Pilot(table, FOLLOW_UP).batch_name is None


# Files

SHEET = pd.DataFrame({"months": TIME, "status": WORDS, "ic50": DOSE, "age": AGE})
GERMAN = {"sep": ";", "decimal": ","}


def write_sheet():
    X.T.to_csv("x.csv")
    SHEET[::-1].to_csv("sheet.csv", index_label="sample")
    return "x.csv", "sheet.csv"


def write_decimal_commas():
    X.T.to_csv("x.csv")
    SHEET.to_csv("sheet.csv", index_label="sample", **GERMAN)
    return "x.csv", "sheet.csv"


def write_single_table():
    SHEET.join(X).to_csv("x.csv", **GERMAN)
    return ("x.csv",)


def write_table_and_sheet():
    SHEET.drop(columns="ic50").join(X).to_csv("x.csv")
    SHEET.to_csv("sheet.csv")
    return "x.csv", "sheet.csv"


def write_transposed_workbook():
    SHEET.join(X).T.to_excel("x.xlsx")
    return ("x.xlsx",)


def write_parquet():
    SHEET.join(X).to_parquet("x.parquet")
    return ("x.parquet",)


def write_h5ad():
    anndata.AnnData(X, SHEET.assign(months=TIME.astype(str).astype("category"))).write("x.h5ad")
    return ("x.h5ad",)


def write_gct():
    described = SHEET.T.to_csv(sep="\t", decimal=",")
    Path("x.gct").write_text(f"#1.3\n12\t{N}\t0\t4\nid{described}")
    X.T.to_csv("x.gct", sep="\t", mode="a", header=False)
    return ("x.gct",)


def write_geo():
    cells = SHEET.assign(months=[f"{value} months".replace(".", ",") for value in TIME])
    lines = ["\t".join(["!Sample_geo_accession", *IDS])]
    for column_name, value in cells.items():
        lines.append(
            "\t".join(["!Sample_characteristics_ch1", *(f"{column_name}: " + value.astype(str))])
        )
    table = X.T.to_csv(sep="\t", index_label="ID_REF")
    Path("x.txt").write_text(
        "\n".join([*lines, "!series_matrix_table_begin", f"{table}!series_matrix_table_end\n"])
    )
    return ("x.txt",)


@pytest.mark.parametrize(
    "write",
    [
        write_sheet,
        write_decimal_commas,
        write_single_table,
        write_table_and_sheet,
        write_transposed_workbook,
        write_parquet,
        write_h5ad,
        write_gct,
        write_geo,
    ],
)
def test_every_layout_gives_same_pilot(write):
    files = write()
    survival = ts.read_pilot(*files, time="Months", event="status", covariates="age")
    assert np.array_equal(survival.y, Y)
    assert np.array_equal(survival.covariates[:, 0], AGE)
    assert set(survival.features) - {"ic50"} == set(X)
    continuous = ts.read_pilot(*files, label="ic50", outcome="continuous")
    assert np.array_equal(continuous.y, DOSE)
    assert np.array_equal(continuous.x, X)


def test_gene_named_like_outcome_is_kept_unless_copy():
    X.to_csv("x.csv")
    pd.DataFrame({"gene0": X.gene0 + DOSE, "gene1": X.gene1}).to_csv("proteins.csv")
    files = "x.csv", "proteins.csv"
    assert "gene0" in ts.read_pilot(*files, label="gene0", outcome="continuous").features
    with pytest.raises(ts.InputError, match="'gene1' is the label or a copy"):
        ts.read_pilot(*files, label="gene1", outcome="continuous")


def test_other_endpoints_are_not_features():
    other = {"OS_DAYS": TIME * 30.4375, "t.dmfs": (TIME * AGE / 3000).round(4), "e.dmfs": EVENT}
    X.assign(**other, T=TIME, E=EVENT).to_csv("table.csv")
    assert list(ts.read_pilot("table.csv", time="T", event="E").features) == list(X)
    X.assign(**other).T.to_csv("x.csv")
    SHEET.to_csv("sheet.csv")
    assert list(
        ts.read_pilot("x.csv", "sheet.csv", time="months", event="status").features
    ) == list(X)


def test_time_is_parsed_with_file_decimal_mark():
    counts = pd.DataFrame(np.random.default_rng(4).poisson(200, (N, 12))).add_prefix("gene")
    table = SHEET[["months", "status"]].reset_index(drop=True).join(counts)
    table.to_csv("first.csv", index=False, **GERMAN)
    assert np.array_equal(ts.read_pilot("first.csv", time="months", event="status").y, Y)

    days = (TIME * 30).round()
    X.to_csv("x.csv", **GERMAN)
    sheet = SHEET.assign(days=[f"{value:,.0f}".replace(",", ".") for value in days])
    sheet.to_csv("sheet.csv", **GERMAN)
    columns = {"time": "days", "event": "status"}
    with pytest.raises(ts.InputError, match="a decimal or a thousand"):
        ts.read_pilot("x.csv", "sheet.csv", **columns)
    for settled in ({"covariates": "age"}, {"decimal": ","}):
        assert np.array_equal(
            ts.read_pilot("x.csv", "sheet.csv", **columns, **settled).y[:, 0], days
        )


@pytest.mark.parametrize("mark", ".,")
def test_ambiguous_thousands_separator_in_workbook_raises(mark):
    days = (TIME * 30).round()
    typed = [f"{value:,.0f}".replace(",", mark) if value >= 1000 else value for value in days]
    X.to_csv("x.csv")
    SHEET.assign(days=typed).to_excel("sheet.xlsx")
    with pytest.raises(ts.InputError, match="a decimal or a thousand"):
        ts.read_pilot("x.csv", "sheet.xlsx", time="days", event="status")


def test_parenthesised_negatives_raise():
    bracketed = X.map(lambda value: f"({-value})" if value < 0 else value)
    SHEET.join(bracketed).to_csv("x.csv")
    with pytest.raises(ts.InputError, match=r"'gene0': '\(.*\)' is not a number"):
        ts.read_pilot("x.csv", time="months", event="status")


def test_geo_characteristic_keeps_legend():
    (path,) = write_geo()
    text = Path(path).read_text().replace("status: 0:LIVING", "os (1: alive; 2: dead): 1")
    Path(path).write_text(text.replace("status: 1:DECEASED", "os (1: alive; 2: dead): 2"))
    assert np.array_equal(ts.read_pilot(path, time="months", event="os (1: alive; 2: dead)").y, Y)


def test_anndata_follow_up_is_read_from_obs():
    pilot = ts.Pilot.from_anndata(anndata.AnnData(X, SHEET), time="months", event="status")
    assert np.array_equal(pilot.y, Y)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "`label`.*`time` and `event`"),
        ({"time": "months"}, "needs both"),
        ({"label": "status", "time": "months"}, "no `label`"),
        ({"label": "months", "outcome": "survival"}, "`time` and `event`"),
        ({"time": "months", "event": "dead"}, "no column 'dead'"),
        ({"time": "months", "event": "status", "covariates": "months"}, "gives away"),
        ({"time": "months", "event": "months"}, "different values"),
    ],
)
def test_invalid_outcome_columns_raise(columns, message):
    with pytest.raises(ts.InputError, match=message):
        ts.read_pilot(*write_sheet(), **columns)
