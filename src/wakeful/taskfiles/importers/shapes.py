"""Checking a job against the shape that its scheduler writes, and finding the keys beyond it."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from wakeful.errors import WakefulError
from wakeful.taskfiles.importers.job import Job

_PLAINLY = {
    "missing": "it is missing",
    "union_tag_not_found": "it has no kind",
    **dict.fromkeys(("model_type", "model_attributes_type", "dict_type"), "it must be an object"),
}


class Shape(BaseModel):
    """A JSON object of a job. A key that is neither a field nor `ignored` is a loss."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True, extra="allow")

    ignored: ClassVar[str] = r"(?!)"
    """A pattern for the keys that are known to change nothing: labels and run state."""

    @classmethod
    def read(cls, job: Job, entry: dict[str, Any]) -> Self:
        try:
            shape = cls.model_validate(entry)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
        else:
            job.lose_keys(list(shape.unknown_keys()))
            return shape
        where = ".".join(map(str, fault["loc"]))[:100]
        why = _PLAINLY.get(fault["type"], fault["msg"][:200])
        raise WakefulError("job_invalid", "Correct its {where}: {why}.", where=where, why=why)

    def unknown_keys(self) -> Iterator[str]:
        """Each as a dotted path, from this object and from all within it."""
        yield from (key for key in self.model_extra or () if not re.fullmatch(self.ignored, key))
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, Shape):
                    yield from (f"{field.alias or name}.{key}" for key in inner.unknown_keys())


class CamelShape(Shape):
    model_config = ConfigDict(alias_generator=to_camel, val_temporal_unit="milliseconds")
