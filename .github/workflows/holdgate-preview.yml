# Runs the pull request's own code, so it gets no held-out key and no signing key, and nothing trusts it.
# A fork gets no model key either, and so only the free checks.
name: holdgate preview

on: pull_request

permissions:
  contents: read

concurrency:
  group: holdgate-preview-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  preview:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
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
      # HEAD merges the pull request into its base as that is now, which may be newer than the event says.
      - run: holdgate ci preview --base HEAD^1 --out holdgate-out
        env:
          GITHUB_TOKEN: ${{ github.token }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: holdgate-${{ github.event.pull_request.head.sha }}
          path: holdgate-out
          if-no-files-found: ignore
          overwrite: true
