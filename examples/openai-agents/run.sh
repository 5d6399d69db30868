#!/bin/sh
set -eu
here=$(dirname "$0")
support="$here/../../compile/support-intent"
holdgate add triage --program "$here/triage.py:answer" --prompt plan="$here/plan.txt" --prompt reply="$here/reply.txt" \
    --inputs text --outputs intent --data "$support/train.jsonl" --heldout "$support/dev.jsonl"
holdgate run triage "$@"
python "$here/app.py" "Order A7 arrived with a cracked lid."
