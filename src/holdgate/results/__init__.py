"""What each command gives back: a frozen dataclass, whose fields are the keys that `--json` prints."""
