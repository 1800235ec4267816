"""Tokens, and who changed what."""

from wakeful.cli.terminal import Data, Renderers, fields, local, plain, table


def _created(data: Data) -> str:
    info = data["info"]
    head = fields(
        ("Token", data["token"]),
        ("Name", f"{info['name']} ({info['id']})"),
        ("Expires", local(info["expiresAt"]) if info["expiresAt"] else "never"),
    )
    advice = "It is not shown again. To hand it to an agent, paste this:"
    return f"{head}\n\n{advice}\n\n{data['handover']}"


def _tokens(data: Data) -> str:
    rows = [
        (
            *(it["id"], it["name"], ", ".join(it["scopes"]) + " (unconfined)" * it["unconfined"]),
            ", ".join(it["agents"] or ["all"]),
            "revoked" if it["revokedAt"] else local(it["expiresAt"]),
        )
        for it in data["items"]
    ]
    return table(("ID", "NAME", "SCOPES", "AGENTS", "EXPIRES"), rows) if rows else "No tokens."


def _changes(data: Data) -> str:
    rows = [
        (local(it["at"]), it["actor"], it["operation"], it["subject"] or "") for it in data["items"]
    ]
    return table(("WHEN", "WHO", "DID", "TO"), rows) if rows else "No changes."


RENDERERS: Renderers = {
    "token create": _created,
    "token list": _tokens,
    "token revoke": lambda data: f"Revoked {plain(data['info']['name'])}.",
    "audit": _changes,
}
