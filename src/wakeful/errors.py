"""Errors as data: a code, a field, and a message that each interface can word for its reader."""

from collections.abc import Callable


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

        class Values(dict[str, object]):
            def __missing__(self, flag: str) -> str:
                return name_option(flag)

        def word(value: object) -> object:
            if isinstance(value, Message):
                return value.worded(translate, name_option)
            return name_option(value) if isinstance(value, Option) else value

        values = Values({name: word(value) for name, value in self.params.items()})
        return translate(self.template).format_map(values)


class _Flags(dict[str, object]):
    def __missing__(self, flag: str) -> str:
        if not flag.startswith("--"):
            raise KeyError(flag)
        return flag


def msg(template: str, /, **params: object) -> Message:
    """Words for a person. `{name}` is a parameter, and `{--max-steps}` names an option."""
    message = Message(template.format_map(_Flags(params)))
    message.template, message.params = template, params
    return message


class WakefulError(ValueError):
    """A refusal or fault with a stable code, and a message that names the cause and the fix.

    With `params`, the message is a template, as for `msg`. Without, it is taken as it is.
    It is a ValueError so that pydantic, meeting one in a validator, adds the field's name.
    """

    def __init__(
        self,
        code: str,
        message: str,
        data: dict[str, object] | None = None,
        /,
        *,
        field: str | None = None,
        **params: object,
    ) -> None:
        self.code = code
        self.message = msg(message, **params) if params else message
        self.data = data
        self.field = field
        """The field of the request that is at fault, if one is."""
        super().__init__(self.message)


def did_you_mean(word: str, known: list[str]) -> str:
    """A sentence to append to a refusal, or nothing when no known word is close."""
    from difflib import get_close_matches

    close = [name for name in known if name.startswith(word)] or get_close_matches(word, known, 1)
    return msg(" Did you mean {names}?", names=" or ".join(close[:3])) if close else ""
