site_name: lne
site_description: Brain age and the pace of ageing from longitudinal MRI
# Pages then open from a folder, with no server.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/site_hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

theme:
  name: readthedocs
  # The theme would fetch its highlighter from the network.
  highlightjs: false
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false
            heading_level: 3
            members: [forward, update]
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            extensions: ["docs/site_hooks.py:Examples"]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - tutorial.md
  - glossary.md
  - changelog.md
  - Using lne:
      - cohort.md
      - sources.md
      - preprocessing.md
      - change.md
      - training.md
      - study.md
      - prediction.md
      - clusters.md
  - Methods and evidence:
      - method.md
      - statistics.md
      - accuracy.md
      - The starter's card: model_card.md
      - speed.md
  - For programmers:
      - python.md
      - api.md
      - The MONAI bundle: bundle.md
      - contributing.md
