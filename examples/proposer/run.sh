#!/bin/sh
set -eu
here=$(dirname "$0")
support="$here/../../compile/support-intent"
holdgate add intent --data "$support/train.jsonl" --heldout "$support/dev.jsonl" --inputs text --outputs intent
cp "$here/propose.py" compile/intent/
python "$here/../configure.py" intent <<'YAML'
compile:
  optimizer: command
  command: [python, propose.py]
YAML
holdgate run intent "$@"
