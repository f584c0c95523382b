"""MkDocs hooks that add three generated pages and render equations."""

import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import trainsize

ROOT = Path(__file__).resolve().parents[1]
EQUATION = re.compile(r"^```math\n(.*?)^```", re.M | re.S)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    added = {
        "index.md": _read_root_page("README.md"),
        "CHANGELOG.md": _read_root_page("CHANGELOG.md"),
        "api.md": _build_api_page(),
    }
    for name, content in added.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Convert equations to MathML, which browsers render without JavaScript."""
    return EQUATION.sub(lambda match: f"<div>{convert(match[1], display='block')}</div>", markdown)


def _read_root_page(name: str) -> str:
    """Return a page of the repository root, with its links made relative to docs/."""
    return (ROOT / name).read_text(encoding="utf-8").replace("](docs/", "](")


def _build_api_page() -> str:
    names = sorted(trainsize.__all__, key=lambda name: (name[0].isupper(), name))
    entries = [f"::: trainsize.{name}" for name in names]
    return "\n\n".join(["# Python API", *entries])
