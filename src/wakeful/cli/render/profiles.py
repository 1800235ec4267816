"""Profiles and their skills."""

from wakeful.cli.terminal import Data, Renderers, fields, plain, table


def _profile(data: Data) -> str:
    profile = data["profile"]
    return fields(
        ("Profile", profile["name"]),
        ("Folder", profile["folder"]),
        ("Model", profile["model"]),
        ("Persona", profile["persona"]),
        ("User notes", profile["userNotes"]),
        ("Problem", profile["problem"] and profile["problem"]["message"]),
    )


def _profiles(data: Data) -> str:
    rows = [(it["name"], it["model"] or "-", it["persona"]) for it in data["items"]]
    return table(("NAME", "MODEL", "PERSONA"), rows) + _problems(data)


def _skill(data: Data) -> str:
    skill = data["skill"]
    about = fields(
        ("Skill", skill["name"]),
        ("For", skill["description"]),
        ("Folder", skill["folder"]),
        ("Files", "\n".join(skill.get("files", ()))),
    )
    return f"{about}\n\n{plain(skill.get('instructions', ''))}".rstrip()


def _skills(data: Data) -> str:
    if not data["items"]:
        return "No skills. Add one with `wakeful skill add FOLDER`."
    rows = [(it["name"], it["source"], it["description"] or "(malformed)") for it in data["items"]]
    return table(("NAME", "FROM", "DESCRIPTION"), rows) + _problems(data)


def _problems(data: Data) -> str:
    """Below the table, whose cells would cut off the fix."""
    return "".join(f"\n{plain(it['problem']['message'])}" for it in data["items"] if it["problem"])


RENDERERS: Renderers = {
    **dict.fromkeys(("profile create", "profile show", "profile update"), _profile),
    "profile list": _profiles,
    "profile delete": lambda data: f"Deleted the profile {data['profile']['name']}.",
    **dict.fromkeys(("skill add", "skill get"), _skill),
    "skill list": _skills,
    "skill delete": lambda data: f"Deleted the skill {data['skill']['name']}.",
}
