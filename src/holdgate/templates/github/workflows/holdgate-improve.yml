# Compiles each task, spends an attempt only after a good preview, and opens a pull request on a pass.
name: holdgate improve

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions: {}

concurrency: holdgate-improve

jobs:
  improve:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    environment: holdgate
    permissions:
      contents: write # the store branch, and the pull request's branch
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          activate-environment: true
          enable-cache: false
          python-version: "3.12"
      - id: install
        env:
          MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
        run: |
          uv pip install --requirements .github/holdgate-requirements.txt
          command -v holdgate || { echo "::error::Put holdgate's git address in .github/holdgate-requirements.txt"; exit 1; }
          needed=$(holdgate ci requirements) # with any extra that the project has come to need
          uv pip install --requirements - <<< "$needed"
      - run: holdgate ci improve
        env:
          GITHUB_TOKEN: ${{ github.token }}
          HOLDGATE_HELDOUT_KEY: ${{ secrets.HOLDGATE_HELDOUT_KEY }}
          HOLDGATE_SIGNING_KEY: ${{ secrets.HOLDGATE_GATE_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
