"""Checking a job against the shape that its scheduler writes."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from wakeful.errors import WakefulError


class Shape(BaseModel):
    """Unknown keys pass: most are run state, and each release of a scheduler adds some."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)

    @classmethod
    def of(cls, entry: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(entry)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
        where = ".".join(map(str, fault["loc"]))
        raise WakefulError("job_invalid", f"Correct its {where[:100]}: {fault['msg'][:200]}.")
