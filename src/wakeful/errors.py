"""Errors as data: a code, a field, and a message that each interface can word for its reader."""

import json
from collections.abc import Callable
from typing import Any

_BAD_FIELD = "Bad {where}: {why}"


class Option(str):
    """A message's parameter that names an option. Its text is the flag, such as --max-steps."""


class Message(str):
    """English text that keeps the template and the parameters that it was made from."""

    template: str
    params: dict[str, object]

    def worded(
        self, translate: Callable[[str], str] = str, name_option: Callable[[str], str] = str
    ) -> str:
        """The same message in another language, or with options named other than by flag."""

        def fill(part: str, name: Callable[[str], str]) -> str:
            def word(value: object) -> object:
                if isinstance(value, Message):
                    return value.worded(translate, name)
                return name(value) if isinstance(value, Option) else value

            return part.format_map(_Values({k: word(v) for k, v in self.params.items()}, name))

        # Between backticks is a command to type, which keeps its flags.
        parts = enumerate(translate(self.template).split("`"))
        return "`".join(fill(part, str if at % 2 else name_option) for at, part in parts)

    def masked(self, mask: Callable[[str], str]) -> str:
        """With secrets masked in each parameter. Plain text if one lies outside of those."""
        params = {k: mask(v) if isinstance(v, str) else v for k, v in self.params.items()}
        message = msg(self.template, **params)
        return message if (text := mask(str(message))) == message else text


class _Values(dict[str, object]):
    def __init__(self, params: dict[str, object], name_option: Callable[[str], str]) -> None:
        super().__init__(params)
        self._name_option = name_option

    def __missing__(self, flag: str) -> str:
        if not flag.startswith("--"):
            raise KeyError(flag)
        return self._name_option(flag)


def msg(template: str, /, **params: object) -> Message:
    """Words for a person. `{name}` is a parameter, and `{--max-steps}` names an option."""
    message = Message(template.format_map(_Values(params, str)))
    message.template, message.params = template, params
    return message


def as_message(text: str) -> Message:
    """Any text as a message. Plain text is its own template, and has no parameters."""
    return text if isinstance(text, Message) else msg(text.replace("{", "{{").replace("}", "}}"))


def dump_message(text: str) -> dict[str, Any]:
    """Its `template` and `params` as JSON data. Empty if the text alone says as much."""
    if not isinstance(text, Message) or not (text.params or "{--" in text.template):
        return {}
    try:
        data = _dump(text)
        json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:  # Half a surrogate pair, or a number that JSON lacks.
        return {}
    return data if load_message(data) == text else {}


def _dump(message: Message) -> dict[str, Any]:
    from string import Formatter

    params: dict[str, object] = {}
    # Only what the text shows, so that the parameters disclose no more than it does.
    for _, name, spec, _ in Formatter().parse(message.template):
        if name in message.params:
            match value := message.params[name]:
                case Message():
                    params[name] = _dump(value)
                case Option():
                    params[name] = {"option": str(value)}
                case _:
                    is_json = value is None or type(value) in (bool, int, float)
                    params[name] = value if is_json else format(str(value), spec or "")
    return {"template": message.template, "params": params}


def load_message(data: Any) -> Message | None:
    """The reverse of `dump_message`. None if the data holds no usable message."""

    def load(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if "option" in value:
            return Option(value["option"])
        return msg(value["template"], **{k: load(v) for k, v in value["params"].items()})

    try:
        return message if isinstance(message := load(data), Message) else None
    except (LookupError, ValueError, TypeError, AttributeError):
        return None


class WakefulError(ValueError):
    """A refusal or fault with a stable code, and a message that names the cause and the fix.

    With `params`, the message is a template, as for `msg`. Without, it is taken as it is.
    It is a ValueError so that pydantic, meeting one in a validator, adds the field's name.
    """

    def __init__(
        self,
        code: str,
        message: str,
        /,
        data: dict[str, object] | None = None,
        *,
        field: str | None = None,
        **params: object,
    ) -> None:
        self.code = code
        self.message: str = msg(message, **params) if params else as_message(message)
        self.data = data
        self.field = field
        """The field of the request that is at fault, if one is."""
        super().__init__(self.message)

    @property
    def params(self) -> dict[str, object]:
        return as_message(self.message).params

    @property
    def beside_field(self) -> str:
        """The message for where the field is plain to see, and so need not be named."""
        names_field = as_message(self.message).template == _BAD_FIELD
        return why if names_field and isinstance(why := self.params["why"], str) else self.message

    def dump(self) -> dict[str, Any]:
        """The error object of the HTTP API, MCP and `--json`."""
        more = {"field": self.field and input_key(self.field), "data": self.data}
        given = {key: value for key, value in more.items() if value} | dump_message(self.message)
        return {"success": False, "code": self.code, "error": self.message, **given}


def load_error(reply: dict[str, Any]) -> WakefulError:
    """The reverse of `WakefulError.dump`."""
    message = load_message(reply) or reply["error"]
    return WakefulError(reply["code"], message, reply.get("data"), field=reply.get("field"))


def bad_field(code: str, where: str, why: str) -> WakefulError:
    """A refusal by validation. `where` is a field, or a path in one, as in `watch.target`."""
    message = msg("Bad {where}: {why}", where=where or "the request", why=why)
    return WakefulError(code, message, field=where.partition(".")[0] or None)


def input_key(name: str) -> str:
    """`maxSteps`, from that, `max_steps` or `--max-steps`."""
    first, *rest = name.replace("-", "_").strip("_").split("_")
    return first + "".join(word.capitalize() for word in rest)


def did_you_mean(word: str, known: list[str]) -> str:
    """A sentence to append to a refusal, or nothing when no known word is close."""
    from difflib import get_close_matches

    close = [name for name in known if name.startswith(word)] or get_close_matches(word, known, 1)
    return msg(" Did you mean {names}?", names=" or ".join(close[:3])) if close else ""
