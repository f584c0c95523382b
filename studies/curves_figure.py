"""Draw predicted against true curves on real cohorts, for the manual's validation page.

Each study is predicted with constants fitted to the others. Its panel shows one of its scored
pilots, drawn at random before anything is predicted. It reads only the tables in calibration/.
"""

import re

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from studies.calibration import checks, fitting, pilots
from studies.harness import ROOT
from trainsize.results.curve import Curve, compute_bounds

FIGURE = ROOT / "docs/figures/real_curves.png"
SEED = 0
CONFIDENCE = 0.9
CHECKED_MULTIPLE = 4
ROWS, COLUMNS = 5, 4
AUC_RANGE = (0.45, 1.01)
BLUE = "#0072b2"
STUDY_LABELS = {
    "ccle": "CCLE cell lines",
    "crc_16s_baxter": "Stool 16S, Baxter",
    "crc_shotgun": "Stool metagenomes",
    "diarrhoea_16s_pop": "Stool 16S, Pop",
    "dlbcl_lenz": "Lymphoma, Lenz",
    "gut_16s_yatsunenko": "Stool 16S, Yatsunenko",
    "metabolome_pivus": "Serum metabolites",
    "metabric": "METABRIC breast",
    "ra_methylation_liu": "Blood methylation",
    "tcga_blca": "TCGA bladder",
    "tcga_coadread": "TCGA colorectal",
    "tcga_hnsc": "TCGA head and neck",
    "tcga_kirc": "TCGA kidney",
    "tcga_lihc": "TCGA liver",
    "tcga_luad": "TCGA lung adeno.",
    "tcga_lusc": "TCGA lung squamous",
    "tcga_ov": "TCGA ovarian",
    "tcga_prad_mirna": "TCGA prostate miRNA",
    "tcga_stad": "TCGA stomach",
}
# Substitutions that turn an outcome's column name into a label, applied in order.
LABEL_PATTERNS = {
    r"^mut_(.+)": r"\1 mutation",
    r"^sensitive_(.+)": r"sensitive to \1",
    r"^os_event$": "death",
    r"^male$": "sex",
    r"purity_absolute": "tumour purity",
    r"gleason_8_plus": "Gleason 8 or more",
    r"(.+)_high$": r"high \1",
    r".*(subtype|pam50).*_is_(OVCA.)?": "subtype ",
    r"_is_": ": ",
    r"_": " ",
}


def select_scored_pilots(table: pd.DataFrame) -> pd.DataFrame:
    """Return the pilots of the first table on the validation page."""
    real = fitting.select_with_signal(table).query("origin == 'real'").dropna(subset="true_4")
    return real[real.n <= checks.MAX_SCORED_SIZE]


def format_outcome(outcome: str) -> str:
    for pattern, replacement in LABEL_PATTERNS.items():
        outcome = re.sub(pattern, replacement, outcome)
    return outcome


def draw_pilot(ax: Axes, pilot: pd.Series, curve: Curve) -> None:
    truth = pd.Series({k * pilot.n: pilot[f"true_{k}"] for k in pilots.MULTIPLES}).dropna()
    sizes = np.geomspace(pilot.n / 2, truth.index.max())
    expected, low, high = compute_bounds(curve.evaluate("auc", sizes), CONFIDENCE)

    ax.plot(sizes, expected, color=BLUE, label="Predicted from the pilot")
    ax.fill_between(sizes, low, high, color=BLUE, alpha=0.15, linewidth=0, label="90% interval")
    ax.plot(truth, "o", color="black", markersize=4, label="True, from the whole cohort")
    ax.axvline(pilot.n, color="grey", linewidth=0.8, label="The pilot's size")
    ax.set_xscale("log")
    ax.set_xticks(truth.index, [f"{size:.0f}" for size in truth.index])
    ax.minorticks_off()
    ax.set_title(f"{STUDY_LABELS[pilot.study]}\n{format_outcome(pilot.outcome)}", fontsize=10)


def draw_scatter(ax: Axes, predicted: list[float], true: list[float]) -> None:
    ax.plot(predicted, true, ".", color=BLUE, markersize=2, alpha=0.4)
    ax.axline((1, 1), slope=1, color="black", linewidth=0.8)
    ax.set(xlim=AUC_RANGE, xlabel="Predicted AUC", ylabel="True AUC")
    ax.set_title(f"All {len(true):,} pilots, at\nfour times their size", fontsize=10)


def main() -> None:
    table = pilots.load_table()
    scored = select_scored_pilots(table)
    shown = scored.groupby("study").sample(random_state=SEED).set_index("study", drop=False)

    figure = Figure(figsize=(9, 10), layout="constrained")
    axes = figure.subplots(ROWS, COLUMNS, sharey=True)
    *panels, last = axes.flat
    predicted, true = [], []
    for ax, (study, study_rows) in zip(panels, scored.groupby("study"), strict=True):
        meta_model = fitting.fit_meta_model(table[table.study != study])
        draw_pilot(ax, shown.loc[study], checks.predict_curve(shown.loc[study], meta_model))
        for pilot in study_rows.to_dict("records"):
            checked = np.array([CHECKED_MULTIPLE * pilot["n"]])
            predicted.append(checks.predict_curve(pilot, meta_model).evaluate("auc", checked)[0, 0])
            true.append(pilot["true_4"])
    draw_scatter(last, predicted, true)

    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=9)
    for ax in axes[:, 0]:
        ax.set(ylabel="AUC", ylim=AUC_RANGE)
    for ax in axes[-1, :-1]:
        ax.set_xlabel("Training samples")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    figure.savefig(FIGURE, dpi=130, metadata={"Software": None})


if __name__ == "__main__":
    main()
