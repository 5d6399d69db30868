#!/bin/sh
set -eu
here=$(dirname "$0")
support="$here/../../compile/support-intent"
holdgate add intent --data "$support/train.jsonl" --heldout "$support/dev.jsonl" --inputs text --outputs intent
cp "$here/propose.py" compile/intent/

# The new task is the last in holdgate.yaml, so its last two lines, `pick_demos` and the metric, can be replaced.
sed '$d' holdgate.yaml | sed '$d' > holdgate.new && mv holdgate.new holdgate.yaml
cat >> holdgate.yaml <<'YAML'
      optimizer: command
      command: [python, propose.py]
YAML
holdgate run intent "$@"
