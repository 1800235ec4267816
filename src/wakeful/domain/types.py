"""The base model and field types that give every door the same JSON."""

import secrets
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, WithJsonSchema
from pydantic.alias_generators import to_camel

from wakeful.domain.times import format_duration, format_time, parse_duration


class Model(BaseModel):
    """camelCase outside, snake_case inside, and no unknown keys."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        defer_build=True,  # A host builds only the validators that it uses.
    )


def _duration(value: object) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration(str(value))


Instant = Annotated[
    datetime,
    PlainSerializer(format_time, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Duration = Annotated[
    timedelta,
    BeforeValidator(_duration),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": "string", "examples": ["90s", "1h30m"]}),
]


class Problem(Model):
    """Why something did not happen, and how to mend it."""

    code: str
    message: str


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(6)}"
