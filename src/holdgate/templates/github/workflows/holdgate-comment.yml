# Posts a preview's result. It is a workflow of its own because a fork's job may not write to a pull request.
name: holdgate comment

# This runs the default branch's code, and reads what the pull request made only as data.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [holdgate preview]
    types: [completed]

permissions: {}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      actions: read # the preview's files
      contents: read
      pull-requests: write # the comment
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
        run: |
          uv pip install --requirements .github/holdgate-requirements.txt
          command -v holdgate || { echo "::error::Put holdgate's git address in .github/holdgate-requirements.txt"; exit 1; }
          needed=$(holdgate ci requirements) # with any extra that the project has come to need
          uv pip install --requirements - <<< "$needed"
      - run: holdgate ci comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
