site_name: trainsize
use_directory_urls: false
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, python]
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site; Pygments colours the code instead
  prev_next_buttons_location: bottom
extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false # they are in the signatures
            docstring_section_style: list
            extensions: [docs/shared_entries.py]
            filters: ["!^_", "!^rarest_share$", "!^require_"]
            heading_level: 2
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Plan your study:
      - choosing.md
      - budgets.md
      - survival.md
      - batches.md
      - no_pilot.md
      - outcomes.md
      - r.md
  - Bring your data:
      - files.md
      - inputs.md
  - How it works:
      - The default method: disjoint.md
      - The published method: eiv.md
      - methods.md
      - measures.md
      - planning.md
  - How well it works:
      - validation.md
      - simulated.md
      - paper.md
      - speed.md
  - Look up:
      - reference.md
      - api.md
      - CHANGELOG.md
      - contributing.md
