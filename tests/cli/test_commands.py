"""The shell gives the answers of the Python calls, and rejects invalid input before training."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trainsize as ts
from conftest import ROOT
from trainsize.cli import COMMAND_HELP, build_parser, main
from trainsize.cli.flags import format_error
from trainsize.reporting.answers import PLAN, SAMPLE_SIZE, serialize_record
from trainsize.results.sizing import round_up


@pytest.fixture
def run(capsys, pilot):
    pd.DataFrame(pilot.x).assign(status=pilot.y).to_csv("pilot.csv")

    def run_command(line):
        code = main(line.split())
        return code, *capsys.readouterr()

    return run_command


def test_estimate_and_report_match_python(run, fit):
    code, out, err = run(
        "estimate pilot.csv --label status --repeats 4 --jobs 1 --tolerance 0.03 --json"
    )
    assert code == 0
    assert "150 samples" in err
    assert json.loads(out)["answers"][0]["sample_sizes"][0]["n"] == fit.sample_size(0.03).n
    Path("plan.json").write_text(out)
    code, out, _ = run("report plan.json --metric accuracy --tolerance 0.04 --report plan.html")
    assert out == fit.summary(0.04, metric="accuracy") + "\n"
    needed = round_up(fit.sample_size(0.04, "accuracy").n)
    assert f"Train on {needed:,} samples" in Path("plan.html").read_text()


def test_repeated_method_flag_compares_methods(run):
    _, out, _ = run(
        "demo --method eiv --method disjoint --repeats 1 --bootstraps 4 --jobs 1 --save plan.json"
    )
    assert "The methods differ" in out
    assert ts.load("plan.json").sizes(0.02).method.tolist() == ["eiv", "disjoint"]


def test_formula_flags_select_size_grid_performance_or_tolerance(run):
    prefix = "formula --n-features 22000 --variant 2008 --json"
    assert json.loads(run(f"{prefix} --tolerance 0.1 --fold-change 1.6")[1])["per_class"] == [
        21,
        21,
    ]
    grid = json.loads(
        run(f"{prefix} --tolerance 0.1 --fold-change 1 --fold-change 2 --plot f.svg")[1]
    )
    assert [row["0.5"] for row in grid] == [83, 31]
    assert "<svg" in Path("f.svg").read_text()
    assert json.loads(run(f"{prefix} --n 42 --fold-change 1.6")[1])["accuracy"] == pytest.approx(
        0.692, abs=1e-3
    )
    assert json.loads(run(f"{prefix} --n 40 --max-t 4.7")[1])["tolerance"] is None


def test_simulate_matches_python(run):
    out = run(
        "simulate --counts --n-features 100 --sizes 40 80 --repeats 3 --seed 2 --jobs 1 --json"
    )[1]
    assert (
        out.strip()
        == ts.monte_carlo(
            ts.CountPopulation(n_features=100), [40, 80], n_repeats=3, rng=2
        ).to_json()
    )


def test_plan_flags_match_python(run, fit):
    fit.save("plan.json")
    options = {"total": 300, "case_share": 0.3, "case_cost": 400, "control_cost": 150}
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
    plan = fit.plan(**options, failure_rate=0.1, count_pilot=True)
    line = f"report plan.json {flags} --failure-rate 0.1 --count-pilot"
    (answer,) = json.loads(run(f"{line} --json")[1])["answers"]
    assert answer["plan"] == serialize_record(plan, PLAN)
    code, out, _ = run(f"{line} --report plan.html --figure curve.svg")
    assert code == 0
    for text in (out, Path("plan.html").read_text()):
        assert f"{plan.cost:,.0f}" in text
    assert "<svg" in Path("curve.svg").read_text()


def test_survival_file_with_covariate_gives_added_value(run):
    drawn = ts.GaussianPopulation(outcome="survival", n_features=20, covariate=True).draw(120, 0)
    columns = {"months": drawn.y[:, 0], "died": drawn.y[:, 1], "stage": drawn.covariates[:, 0]}
    pd.DataFrame(drawn.x).add_prefix("gene").assign(**columns).to_csv("cohort.csv")
    code, out, _ = run(
        "estimate cohort.csv --time months --event died --covariate stage --repeats 2 --jobs 1 "
        "--added-value 0.1 --at 200 400 --json --save plan.json"
    )
    (answer,), fit = json.loads(out)["answers"], ts.load("plan.json")
    assert code == 0
    assert answer["headline"] == serialize_record(fit.sample_size(added_value=0.1), SAMPLE_SIZE)
    assert answer["at"]["added_value"]["rows"] == fit.added_value([200, 400]).reset_index().to_dict(
        "records"
    )
    assert f"{fit.added_value(400).concordance[400]:.3f}" in run("report plan.json --at 400")[1]


def test_specificity_flag_sets_sensitivity_goal(run, fit):
    fit.save("plan.json")
    out = run("report plan.json --target 0.7 --specificity 0.9 --at 300 --json")[1]
    (answer,) = json.loads(out)["answers"]
    assert answer["headline"]["n"] == fit.sample_size(target=0.7, specificity=0.9).n is not None
    assert answer["at"]["sensitivity"]["rows"] == fit.sensitivity(300, 0.9).reset_index().to_dict(
        "records"
    )


def test_repeated_learner_flag_compares_learners(run):
    run("demo --outcome continuous --learner lasso --learner ridge --repeats 2 --jobs 1 --save p")
    assert ts.load("p").sizes(0.02).learner.tolist() == ["lasso", "ridge"]
    assert "concordance" in ts.load("p")["ridge"].limit


@pytest.mark.parametrize(
    ("flags", "population"),
    [
        ("--concordance 0.75 --censoring 0.5", {"concordance": 0.75, "censoring": 0.5}),
        ("--r2 0.4", {"outcome": "continuous", "r2": 0.4}),
        ("--class-shares 0.5 0.3 0.2", {"outcome": "multiclass", "class_shares": [0.5, 0.3, 0.2]}),
    ],
)
def test_simulate_supports_each_outcome(run, flags, population):
    population = {"outcome": "survival", "n_features": 15} | population
    out = run(
        f"simulate --outcome {population['outcome']} {flags} --n-features 15 --sizes 80 120 "
        "--learner ridge --repeats 2 --jobs 1 --json"
    )[1]
    options = {"learner": "ridge", "n_repeats": 2, "n_jobs": 1}
    truth = ts.monte_carlo(ts.GaussianPopulation(**population), [80, 120], **options)
    assert out.strip() == truth.to_json()


def test_from_reported_and_validation_size_match_python(run):
    out = run("from-reported --auc 0.78 --n 90 --prevalence 0.4 --total 400")[1]
    assert out == ts.from_reported(auc=0.78, n=90, prevalence=0.4).summary(total=400) + "\n"
    out = run("validation-size --auc 0.75 --prevalence 0.3 --json")[1]
    assert json.loads(out)["by_criterion"]["auc"] == 433
    out = run("validation-size --auc 0.75 --prevalence 0.3 --slope-width none --oe-width None")[1]
    assert out == f"{ts.validation_size(0.75, 0.3, slope_width=None, oe_width=None)}\n"
    out = run("validation-size --auc 0.8 --class-shares 50 30 20")[1]
    assert out == f"{ts.validation_size(0.8, class_shares=[5, 3, 2])}\n"


def test_formula_states_kind_of_fold_change(run):
    line = "formula --tolerance 0.1 --n-features 22000 --fold-change 2"
    assert "2 SDs apart (a standardised fold change, not a ratio)" in " ".join(run(line)[1].split())
    assert "is standardised" in run(f"{line} --fold-change 1")[1]
    assert "is a ratio" in run(f"{line} --fold-change 3 --sd 0.7 --plot sizes.svg")[1]
    out = run(f"{line} --sd 0.625 --cost 200 --report plan.html --figure curve.pdf")[1]
    assert "47 samples" in out
    assert "2-fold change" in " ".join(out.split())
    assert "2-fold change" in Path("plan.html").read_text()
    assert Path("curve.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("estimate absent.csv --label status --report no/directory/plan.html", "Cannot write"),
        ("estimate absent.csv --label status --tolerance 0", "tolerance"),
        ("estimate pilot.csv --label status --save pilot.csv", "overwrite"),
        ("estimate pilot.csv", "--label"),
        ("demo --method eiv --assurance 0.8", "disjoint"),
        ("demo --box-cox free", "--box-cox free does not apply to --method disjoint"),
        ("demo --learner ridge --l1-ratio 0.5", "--l1-ratio 0.5 does not apply to --learner ridge"),
        ("demo --repeats 0", "--repeats must be between 1 and 10,000; got 0."),
        ("formula --n 50 --fold-change 1 --n-features 100 --observed", "--observed does not apply"),
        ("simulate --fold-change 2", "--counts"),
        ("simulate --auc 0.4", "auc"),
        ("simulate --at 1000", "--at must be between 100 and 800"),
        ("simulate --size 50 100 --at 80 40 --json", "--at must be between 50 and 100"),
        ("formula --tolerance 0.1 --max-t 5 --n-features 100", "--n"),
        ("report pilot.csv", "not a result"),
        ("estimate absent.csv --label status --budget 9000", "give --cost"),
        ("estimate absent.csv --label status --figure curve.doc", "svg"),
        ("estimate absent.csv --label status --figure a.svg --report a.svg", "overwrite"),
        ("estimate absent.csv --label status --at 3", "--at"),
        ("estimate pilot.csv --label status --added-value 0.03", "--covariate"),
        ("estimate pilot.csv --label status --case-share 30", "--case-share must be "),
        ("estimate absent.csv --label status --report plan.PDF", ".html"),
        ("demo --tolerance 0.85", "give --target 0.85"),
        ("demo --failure-rate 10", "For 10%, give 0.1."),
        ("demo --metric sensitivity", "--specificity 0.9"),
        ("estimate pilot.csv --label status --case-share 0.2 --metric accuracy", "accuracy"),
        ("demo --outcome continuous --case-share 0.3", "--case-share is for"),
        ("demo --outcome survival --target 0.8 --specificity 0.9", "two classes"),
        ("demo --outcome survival --case-cost 2 --control-cost 1", "Give --cost"),
        ("simulate --added-value 0.03", "covariate"),
        ("validation-size --concordance 0.7", "--outcome continuous"),
        (
            "formula --tolerance 0.1 --fold-change 1 --sd 0.5 --n-features 100",
            "other than 1, with --sd",
        ),
        ("formula --n 50 --fold-change 1 --n-features 100 --report a.html", "--tolerance"),
    ],
)
def test_invalid_input_exits_with_status_2(run, line, cause):
    code, out, err = run(line)
    assert (code, out) == (2, "")
    assert cause in err


@pytest.mark.parametrize(
    "line",
    [
        "formula --tolerance 0.1 --fold-change 1 --n-features 99 --report plan.html",
        "report plan.json --report plan.html --figure curve.svg --at 200",
        "report older.json --report plan.html",
        "report plan.json --at 200",
        "formula --tolerance 0.1 --fold-change 1 --n-features 99",
    ],
)
def test_report_imports_no_heavy_library(fit, line):
    fit.save("plan.json")
    shutil.copy(ROOT / "tests/saved/version_1.json", "older.json")
    code = "from trainsize.cli import main; import sys; main(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, *line.split()], text=True).split()
    heavy = {
        "pandas",
        "joblib",
        "scipy.optimize",
        "scipy.stats",
        "trainsize.learners",
    }
    has_figure = "--report" in line
    assert Path("plan.html").exists() == ("matplotlib" in loaded) == has_figure
    assert not heavy & set(loaded)


@pytest.mark.parametrize("flags", ["--budget 50,000", "--target 85%", "--at 100,200"])
def test_number_with_comma_or_percent_sign_is_rejected_in_one_line(flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(f"report plan.json {flags}".split())
    (line,) = capsys.readouterr().err.splitlines()
    assert "no comma" in line


def test_report_overrides_saved_confidence(run, fit):
    fit.save("plan.json")
    out = run("report plan.json --confidence 0.5 --metric AUC --at 300")[1]
    assert out.startswith(fit.summary(confidence=0.5, metric="auc"))
    row = fit.performance(300, confidence=0.5).iloc[0]
    assert f"{row.auc:.3f} ({row.auc_low:.3f} to {row.auc_high:.3f})" in out.split("At these")[1]


@pytest.mark.parametrize("command", COMMAND_HELP)
def test_every_flag_has_help(command):
    (commands,) = build_parser([command])._subparsers._group_actions
    actions = commands.choices[command]._actions
    assert len(actions) > 5
    for action in actions:
        assert len((action.help or "").split("(default")[0]) >= 8, action.dest
        assert "`" not in action.help.replace("`trainsize report`", ""), action.dest


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_top_level_flag_does_not_import_numpy(flag):
    command = [sys.executable, "-X", "importtime", "-m", "trainsize", flag]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "trainsize.cli" in imports
    assert "numpy" not in imports


def test_confounded_pilot_names_both_remedies_as_flags(run):
    rng = np.random.default_rng(0)
    status = np.arange(120) % 2
    confounder = np.where(rng.random(120) < 0.85, status, 1 - status)
    x = pd.DataFrame(rng.normal(size=(120, 60)) + confounder[:, None]).add_prefix("gene")
    x.rename("s{}".format).to_csv("x.csv")
    sheet = pd.DataFrame({"status": status, "xq": np.where(confounder, "u", "v")})
    sheet.rename("s{}".format).to_csv("sheet.csv")
    line = "estimate x.csv sheet.csv --label status --repeats 4 --jobs 1"
    out = run(line)[1]
    assert "--batch" in out
    assert "--ignore" in out
    assert json.loads(run(f"{line} --ignore xq --json")[1])["answers"][0]["reason"] is None


def test_ignore_flag_is_repeatable():
    arguments = ["estimate", "--ignore", "subtype", "x.csv", "--ignore", "grade"]
    assert build_parser(arguments).parse_args(arguments).ignore == ["subtype", "grade"]


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (
            ts.InputError.from_argument("rng", "above 0", -1, "See `n_jobs`."),
            "--seed must be above 0; got -1. See --jobs.",
        ),
        (
            ts.InputError("Give `batch='site'`, `batch=False`, `ignore=` or `exact=True`."),
            "Give --batch site, --no-batch, --ignore or --exact.",
        ),
        (
            ts.InputError("cost must be paid by `sample_size`."),
            "cost must be paid by `sample_size`.",
        ),
    ],
)
def test_only_declared_markup_is_rendered_as_flags(error, expected):
    assert format_error(error) == expected
