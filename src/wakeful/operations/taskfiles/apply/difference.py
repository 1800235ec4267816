"""How two versions of a task differ, in the keys of its file."""

import json
from typing import Any

from wakeful.config.masking import Masker
from wakeful.domain.task import Task
from wakeful.operations.taskfiles.applying import FieldChange
from wakeful.taskfiles.writing import keys_of


def difference(before: Task | None, after: Task, mask: Masker) -> list[FieldChange]:
    def shown(value: object) -> str | None:
        value = mask.within(value, keys=False)
        is_text = value is None or isinstance(value, str)
        return value if is_text else json.dumps(value, ensure_ascii=False)

    if before is None:
        old, new = {}, keys_of(after.spec) | _hosts(after)
    else:
        fields = [name for name, it in vars(after.spec).items() if it != getattr(before.spec, name)]
        old, new = _said(before, fields), _said(after, fields)
    return [
        FieldChange(field=key, before=shown(old.get(key)), after=shown(new.get(key)))
        for key in new | old
        if old.get(key) != new.get(key)
    ]


def _said(task: Task, fields: list[str]) -> dict[str, Any]:
    recorded = {"status": str(task.status), "PATH": task.spec.path} | _hosts(task)
    return keys_of(task.spec, fields=fields) | recorded


def _hosts(task: Task) -> dict[str, Any]:
    return {"named hosts": task.spec.named_hosts or None}
