"""Any operation from any form: POST /do/task/stop performs `task stop`."""

from functools import cache
from typing import Any

from pydantic.alias_generators import to_camel
from starlette.responses import Response

from wakeful.errors import WakefulError
from wakeful.operations.declare import OPERATIONS
from wakeful.web.host_words import translated
from wakeful.web.page import done, page
from wakeful.web.visit import Visit

_MOST_AT_ONCE = 200


def fields_of(visit: Visit, operation: str) -> dict[str, Any]:
    """The posted form as an operation's input, under its camelCase names.

    A blank field is left out, as is one whose name begins with `_`. Of a repeated field the last
    counts, unless it is a list; so a hidden `false` before a checkbox gives a true or a false.
    """
    fields: dict[str, Any] = {}
    for name, value in visit.form.multi_items():
        if name.startswith("_") or not isinstance(value, str) or not value.strip():
            continue
        key, text = to_camel(name) if "_" in name else name, value.replace("\r\n", "\n")
        if key in _lists_of(operation):
            fields.setdefault(key, []).append(text)
        else:
            fields[key] = text
    return fields


@cache
def _lists_of(operation: str) -> set[str]:
    return {key for key, it in OPERATIONS[operation].fields().items() if it.get("type") == "array"}


@page("/do/{operation:path}", method="POST")
async def do(visit: Visit) -> Response:
    """With `_each` fields it is done once for each, as the `id`, and a refusal stops no other.

    With `_warn`, the reply's warnings are shown in place of the form's own message.
    """
    name = visit.path["operation"].replace("/", " ")
    if name not in OPERATIONS or name == "open":  # A link would let a sign-in outlive its term.
        raise WakefulError("route_not_found", "No form can ask for {name!r}.", name=name)
    fields, ids = fields_of(visit, name), visit.form.getlist("_each")
    if not ids:
        data = (await visit.ask(name, **fields)).model_dump(mode="json")
        if visit.text("_warn") and (warnings := data.get("warnings")):
            return done(" ".join(map(translated, warnings)), tone="warn", data=data)
        return done(data=data)
    if len(ids) > _MOST_AT_ONCE:
        raise WakefulError("input_invalid", "Choose {n} at most.", n=_MOST_AT_ONCE)
    refusals = []
    for each in ids:
        try:
            await visit.ask(name, **fields | {"id": each})
        except WakefulError as error:
            refusals.append(error)
    if refusals:
        first, n = refusals[0], len(ids) - len(refusals)
        raise WakefulError(
            first.code, "{n} of {all} done. {why}", n=n, all=len(ids), why=first.message
        )
    return done()
