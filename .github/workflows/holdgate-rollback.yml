name: holdgate rollback

on:
  workflow_dispatch:
    inputs:
      task:
        required: true
      to:
        description: The version to serve. Empty means the one that the served version replaced.
      reason:
        required: true

permissions: {}

jobs:
  rollback:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: holdgate
    permissions:
      contents: write # the store branch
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
      - run: holdgate rollback ${TO:+"--to=$TO"} "--reason=$REASON" -- "$TASK"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          HOLDGATE_SIGNING_KEY: ${{ secrets.HOLDGATE_PUBLISH_KEY }}
          MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
          TASK: ${{ inputs.task }}
          TO: ${{ inputs.to }}
          REASON: ${{ inputs.reason }}
