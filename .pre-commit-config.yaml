# The hooks run the tools of `pip install -e '.[dev]'`, so they match CI. Activate that environment.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: &source ^(feedlight|callbacks|datamodules|configs)/.*\.py$
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: lint-imports
        language: system
        files: *source
        pass_filenames: false
      - id: api-reference
        name: API reference
        entry: python docs/generate_api.py
        language: system
        files: *source
        pass_filenames: false
