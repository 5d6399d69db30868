"""Images and other media in a row, which neither a reflection nor a demo shows."""

import re

from holdgate.artifact.body import strings_in
from holdgate.artifact.inputs import IMAGES
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Version

_DATA_URL = re.compile(r"data:(\w+)/[\w.+-]+;base64,[A-Za-z0-9+/=]+")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{1000,}=*")  # as sound is sent
_PARTS = ("image_url", "input_audio", "file")


def has_media(version: Version, inputs: Values) -> bool:
    if not version.frame:
        return False
    parts = (text for path, text in strings_in(inputs) if len(path) > 1 and path[-1] == "type")
    images = (inputs[name] for name, kind in version.input_types.items() if kind in IMAGES)
    return any(images) or any(part in _PARTS for part in parts)


def without_media(text: str) -> str:
    return _BASE64.sub("[data]", _DATA_URL.sub(r"[\1]", text))
