"""Reads the options of a bot's URL."""

from urllib.parse import parse_qsl, urlsplit

from wakeful.channels.chat.server import other_server
from wakeful.channels.protocol import invalid


def read_options(query: str, server: str, *others: str) -> dict[str, str]:
    """They always include `server`, which is the given one unless the URL names another."""
    pairs = parse_qsl(query, keep_blank_values=True)
    options, known = dict(pairs), [*others, "server"]
    if options.keys() - known or len(options) < len(pairs):
        raise invalid(
            "This URL takes no options but {known}, and none twice. Remove the rest.",
            known=", ".join(f"{it}=" for it in known),
        )
    options["server"] = other_server(options.get("server", server))
    if "@" in urlsplit(options["server"]).netloc:  # It would replace the bot's own.
        raise invalid("server= takes no login. Remove it.")
    return options
