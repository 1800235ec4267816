"""Reading a text file that a person named."""

from wakeful.errors import WakefulError


def read_start(source: str | int, name: str, most: int) -> str:
    """At most so many characters, from a path or an open descriptor that errors call `name`."""
    try:
        with open(source, encoding="utf-8-sig", closefd=isinstance(source, str)) as file:
            return file.read(most)
    except OSError as error:
        raise WakefulError(
            "file_unreadable", "Cannot read {name}: {strerror}.", name=name, strerror=error.strerror
        ) from None
    except UnicodeError:
        raise WakefulError(
            "file_unreadable", "{name} is not UTF-8. Save it as UTF-8.", name=name
        ) from None
