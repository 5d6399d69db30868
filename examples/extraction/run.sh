#!/bin/sh
set -eu
here=$(dirname "$0")
holdgate add orders --data "$here/orders.jsonl" --inputs message --outputs order,product,quantity,urgent
python "$here/../configure.py" orders <<'YAML'
metric:
  - {scorer: exact, field: order, weight: 2}
  - {scorer: fuzzy, field: product}
  - {scorer: number, field: quantity}
  - {scorer: exact, field: urgent}
gate:
  floors: [{part: order, min: 0.8}]
YAML
holdgate run orders "$@"
