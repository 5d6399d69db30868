# The held-out gate, when a maintainer comments `/holdgate gate` on a pull request.
name: holdgate gate

# This runs the default branch's code, policy, grader and data. The candidate is data, and a DSPy program's
# code runs only in the runner sandbox. Each step checks that the commenter may write to the repository: the
# event's own `author_association` misses members whose membership is private.
on: # zizmor: ignore[dangerous-triggers]
  issue_comment:
    types: [created]

permissions: {}

jobs:
  gate:
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/holdgate gate')
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    environment: holdgate
    permissions:
      actions: read # the candidate
      contents: write # the store branch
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
        run: uv pip install --requirements .github/holdgate-requirements.txt
      - run: holdgate ci gate
        env:
          GITHUB_TOKEN: ${{ github.token }}
          HOLDGATE_HELDOUT_KEY: ${{ secrets.HOLDGATE_HELDOUT_KEY }}
          HOLDGATE_SIGNING_KEY: ${{ secrets.HOLDGATE_GATE_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
      - name: Publish, if the pull request is merged already
        run: holdgate ci publish
        env:
          GITHUB_TOKEN: ${{ github.token }}
          HOLDGATE_SIGNING_KEY: ${{ secrets.HOLDGATE_PUBLISH_KEY }}
          MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
