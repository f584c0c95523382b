"""Inference of the case class from the class names."""

import numpy as np
import pandas as pd
import pytest

import trainsize as ts
from outcome_builders import get_note
from trainsize.preprocessing.case_class import infer_case_index
from trainsize.preprocessing.labels import is_label_synonym

X = np.random.default_rng(0).normal(size=(60, 8))
Y = np.arange(60) % 2


def parse_pairs(text):
    return [tuple(pair.strip().split("|")) for pair in text.split(";")]


# Each pair is control|case.
SETTLED_PAIRS = parse_pairs("""
    HealthyDonor|SLE; NormalTissue|LUAD; healthydonor|ALS; NORMALTISSUE|CRC; shCtrl|shMYC;
    Ctrl1|IPF; CN|AD; CTR|AD; NAT|HCC; HV|COPD; HC_PBMC|RA_PBMC; HD|sepsis; control|HD;
    Kontrolle|AML; Contrôle|LAM; normoglycemic|T2D; DMSO|JQ1; +/+|-/-; IDH wild-type|IDH R132H;
    Solid Tissue Normal|Primary Tumor; tumor adjacent normal|tumor; benign tumor|malignant tumor;
    nonIBD|CD; NR|R; nonresponders|responders; NoDCB|DCB; not_pCR|pCR; non-failing|DCM;
    non triple negative|triple negative; never smoker|current smoker; Unaffected|ASD;
    asymptomatic|symptomatic; disease-free|recurred; no evidence of disease|with tumor;
    normal|abnormal; healthy|unhealthy; survivor|non-survivor; normal|non-small-cell cancer;
    HPV-ve|HPV+ve; seronegative|seropositive; ER-|ER+; IDHwt|IDHmut; negative|TB; absent|present;
    0|1; -1|1; no|yes; N|Y; F|T; FALSE|TRUE; N|T; low risk|high risk; 1 (alive)|0 (dead);
    stroma|tumour; mucosa|Cancer tissue; primary|metastasis; sibling|Patients
""")
UNSETTLED_PAIRS = parse_pairs("""
    A|B; 1|2; LumA|LumB; male|female; M|F; cluster 0|cluster 1; type N|type T; early|late;
    control|healthy; CTR|Normal; normal|NAT; benign|normal; healthy|non-tumor; case A|case B;
    positive control|negative control; LUAD|LUSC; glioma|GBM; adenoma|CRC; Crohn's disease|UC;
    Primary Tumor|Metastatic; stable disease|PR; responder|progressor; sensitive|resistant;
    Normal-like|Basal; HD|PD; ConA|LPS; WT1|NPM1; wild|captive; nonsense|missense;
    CN|US; CTL|Treg; NL|DE; NC|SC; ref|alt; NT|QLD; control|CN;
    ER+/PR-|ER-/PR+; triple negative|ER positive; CD4+|CD8+; non-small cell|squamous
""")


@pytest.mark.parametrize(("control", "case"), SETTLED_PAIRS)
def test_case_is_inferred_in_either_order(control, case):
    assert (infer_case_index([control, case]), infer_case_index([case, control])) == (1, 0)


@pytest.mark.parametrize("names", UNSETTLED_PAIRS)
def test_case_is_not_guessed(names):
    assert (infer_case_index(names), infer_case_index(names[::-1])) == (None, None)


@pytest.mark.parametrize(
    ("names", "options", "code"),
    [
        (("CN", "AD"), {}, "case_class_inferred"),
        (("LumA", "LumB"), {}, "case_class_unknown"),
        (("female", "male"), {}, "case_class_unknown"),
        (("B", "A"), {"positive": "a"}, "case_class_specified"),
        (("B", "A"), {"negative": "b"}, "case_class_specified"),
        (("tumour", "normal"), {"positive": "normal"}, "case_class_specified"),
    ],
)
def test_pilot_states_case_class_and_its_source(names, options, code):
    pilot = ts.Pilot(X, np.array(names)[Y], **options)
    assert np.array_equal(pilot.y, Y)
    assert get_note(pilot, code).values == {"control": names[0], "case": names[1]}
    derived = pilot.outcome.take(np.arange(10)).centre_by_batch(np.negative)
    assert derived.describe().is_case_class_known == (code != "case_class_unknown")


@pytest.mark.parametrize(
    ("column_name", "is_known"),
    [
        ("status", True),
        ("t2d_vs_control", True),
        ("case_control", True),
        ("is_healthy", False),
        ("alive", False),
        ("relapse_free", False),
        ("overall_survival", False),
    ],
)
def test_indicator_is_unknown_where_column_name_denotes_controls(column_name, is_known):
    pilot = ts.Pilot(X, pd.Series(Y, name=column_name))
    assert np.array_equal(pilot.y, Y)
    assert pilot.outcome.describe().is_case_class_known == is_known


def test_legend_in_column_name_settles_case_class():
    pilot = ts.Pilot(X, pd.Series(2 - Y, name="group (1=case, 2=control)"))
    assert np.array_equal(pilot.y, Y)
    assert pilot.outcome.describe().is_case_class_known


def test_unknown_case_class_requires_positive():
    with pytest.raises(ts.InputError, match=r"`case_share` depends.*'A', 'B'.*`positive`"):
        ts.Pilot(X, ["A", "B"] * 30).outcome.describe().require_case_class("case_share")


@pytest.mark.parametrize(
    ("levels", "class_names", "expected"),
    [
        (["tumour", "normal"], ["A", "B"], True),
        (["yes", "no"], ["class 0", "class 1"], True),
        (["responder", "non-responder"], ["R", "NR"], True),
        (["luma", "lumb"], ["LumA", "LumB"], True),
        (["a", "b"], ["A", "B"], False),
        (["0", "1"], ["class 0", "class 1"], False),
        (["wt sanger", "broad"], ["WT", "KO"], False),
        (["control", "plate 2"], ["control", "case"], False),
        ([], ["control", "case"], False),
    ],
)
def test_label_synonym_requires_every_level_to_name_a_status(levels, class_names, expected):
    assert is_label_synonym(levels, class_names) == expected
