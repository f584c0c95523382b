"""Write the simulated pilots that the manual's examples read: python example_files.py DIRECTORY."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import trainsize as ts


def write_pilot(
    values: np.ndarray, sheet: dict[str, object], table_path: Path, sheet_path: Path
) -> None:
    """Write a table with genes in rows, and a sample sheet with one row per sample."""
    ids = pd.Index([f"s{k + 1}" for k in range(len(values))], name="sample")
    genes = pd.Index([f"gene{k + 1}" for k in range(values.shape[1])], name="gene")
    pd.DataFrame(values.T, genes, ids).round(3).to_csv(table_path, sep="\t")
    pd.DataFrame(sheet, ids).to_csv(sheet_path)


def write_binary_pilot(output_directory: Path) -> None:
    """Write read counts of 300 genes, of which the first 12 differ between the classes."""
    rng = np.random.default_rng(0)
    population = ts.CountPopulation(n_features=300, n_informative=12, fold_change=1.3)
    counts, tumour = population.draw_counts(100, rng)
    sheet = {
        "status": np.where(tumour, "tumour", "normal"),
        "age": rng.integers(40, 75, len(tumour)) + 5 * tumour,
        "patient": [f"p{k + 1}" for k in range(len(tumour))],
    }
    write_pilot(counts, sheet, output_directory / "counts.tsv", output_directory / "samples.csv")


def write_survival_pilot(output_directory: Path) -> None:
    population = ts.GaussianPopulation(
        outcome="survival", n_features=100, covariance="ar1", concordance=0.72
    )
    pilot = population.draw(150, rng=0)
    time, died = pilot.y.T
    sheet = {
        "os_months": (30 * time / np.median(time)).round(1),
        "os_status": np.where(died, "Dead", "Alive"),
    }
    write_pilot(
        pilot.x, sheet, output_directory / "tumours.tsv", output_directory / "follow_up.csv"
    )


def write_biopsy_pilot(output_directory: Path) -> None:
    """Write two biopsies per patient. Most responders are on plate B, which shifts every gene."""
    rng = np.random.default_rng(0)
    pilot = ts.GaussianPopulation(n_features=100, covariance="ar1", auc=0.95).draw(90, rng)
    on_plate_b = rng.random(len(pilot.y)) < np.where(pilot.y, 0.75, 0.25)
    profiles = pilot.x + np.outer(on_plate_b, rng.normal(size=pilot.x.shape[1]))
    patients = np.repeat(np.arange(len(pilot.y)), 2)
    sheet = {
        "response": np.where(pilot.y, "responder", "non-responder")[patients],
        "patient": [f"p{k + 1}" for k in patients],
        "plate": np.where(on_plate_b, "B", "A")[patients],
    }
    values = rng.normal(profiles[patients], 0.4)
    write_pilot(values, sheet, output_directory / "biopsies.tsv", output_directory / "biopsies.csv")


def write_all(output_directory: Path) -> None:
    for write_example in (write_binary_pilot, write_survival_pilot, write_biopsy_pilot):
        write_example(output_directory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="a directory to create")
    output_directory = parser.parse_args().output_directory
    if output_directory.exists():
        parser.error(f"{output_directory} already exists. Name a new directory.")
    output_directory.mkdir(parents=True)
    write_all(output_directory)
