# Gives the status `holdgate` to a merge queue's own commit. Without a queue, this never runs.
name: holdgate queue

on: merge_group

permissions: {}

jobs:
  queue:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      actions: read # the preview's files
      contents: read
      pull-requests: read
      statuses: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.merge_group.base_sha }}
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
      - run: holdgate ci queue
        env:
          GITHUB_TOKEN: ${{ github.token }}
