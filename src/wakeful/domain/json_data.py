"""JSON from outside, within what can be stored."""

import json
from typing import Any

from pydantic_core import from_json

DEEPEST = 64


def json_size(value: object) -> int:
    """Bytes as compact UTF-8 JSON, the measure of every limit on an object."""
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def json_object(text: str) -> Any:
    try:
        value = from_json(text, allow_inf_nan=False)
        json.dumps(value, allow_nan=False)  # 1e999 is read as infinity, which cannot be stored.
    except ValueError as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    level: list[Any] = [value]
    for _ in range(DEEPEST):
        nested = (it.values() if isinstance(it, dict) else it for it in level)
        level = [it for inner in nested for it in inner if isinstance(it, dict | list)]
    if level:  # It could be read now, but not once it is stored inside something else.
        raise ValueError(f"it is nested over {DEEPEST} levels deep")
    return value
