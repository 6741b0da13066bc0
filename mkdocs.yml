site_name: ecodrive
site_description: Train and honestly evaluate controllers that save energy in heavy vehicles
site_dir: build/site
theme:
  name: material
  font: false
markdown_extensions:
  - admonition
  - pymdownx.superfences
  - tables
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options:
              returns_named_value: false
              returns_multiple_items: false
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
nav:
  - Overview: index.md
  - The truck:
      - Model and env: truck.md
      - Routes, zones and chargers: truck-routes.md
      - Evaluation: truck-evaluation.md
      - Preview and MPC: truck-preview.md
  - The bus:
      - Model and env: bus.md
      - Evaluation: bus-evaluation.md
      - Baselines: bus-baselines.md
      - SUMO: sumo.md
      - Logs: logs.md
      - Route report: route-report.md
  - Learning:
      - Agents: agents.md
      - Saving and resuming: storage.md
      - Populations: populations.md
      - Studies: studies.md
      - Extending: extending.md
      - Integrations: integrations.md
      - Export: export.md
  - Your data:
      - Cycles, maps and logs: own-data.md
      - GTFS feeds: gtfs.md
  - Measurements:
      - Results: results.md
      - Performance: performance.md
      - The papers' claims: papers.md
      - Departures from the papers: departures.md
  - Reference:
      - Truck quantities: reference/truck.md
      - Bus quantities: reference/bus.md
      - API: api.md
      - Architecture: architecture.md
