"""The one error that callers see."""


class WakefulError(ValueError):
    """A refusal or fault with a stable code, and a message that names the cause and the fix.

    It is a ValueError so that pydantic, meeting one in a validator, adds the field's name.
    """

    def __init__(self, code: str, message: str, data: dict[str, object] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data


def did_you_mean(word: str, known: list[str]) -> str:
    """A sentence to append to a refusal, or nothing when no known word is close."""
    from difflib import get_close_matches

    close = [name for name in known if name.startswith(word)] or get_close_matches(word, known, 1)
    return f" Did you mean {' or '.join(close[:3])}?" if close else ""
