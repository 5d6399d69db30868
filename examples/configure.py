"""Sets keys of a task in holdgate.yaml, as you would in an editor: python configure.py TASK < KEYS"""

import sys
from pathlib import Path

from ruamel.yaml import YAML

yaml, path = YAML(), Path("holdgate.yaml")
policy = yaml.load(path)
policy["tasks"][sys.argv[1]].update(yaml.load(sys.stdin))
yaml.dump(policy, path)
