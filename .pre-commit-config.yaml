# The hooks use the environment that scripts/test creates. Enable them with
# `.venv-test/bin/pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv-test/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv-test/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: lint-imports
        name: lint-imports
        entry: .venv-test/bin/lint-imports
        language: system
        files: ^(python/|pyproject\.toml$)
        pass_filenames: false
