"""Reading the text files that people write for their agents."""

import os

from wakeful.errors import WakefulError

LARGEST_DOCUMENT = 256 * 1024


def read_document(path: str, code: str) -> str:
    """The file's text, or nothing if there is no such file. A bad one is refused with `code`."""
    if not os.path.isfile(path):
        return ""
    try:
        if os.path.getsize(path) > LARGEST_DOCUMENT:
            limit = f"{LARGEST_DOCUMENT // 1024} KiB"
            raise WakefulError(
                code,
                "{path} is over {limit}. Move the bulk to other files.",
                path=path,
                limit=limit,
            )
        with open(path, encoding="utf-8-sig") as file:
            if "\0" not in (text := file.read()):
                return text.strip()
    except OSError as error:
        raise cannot_read(code, path, error) from None
    except UnicodeError:
        pass
    raise WakefulError(code, "{path} is not UTF-8 text. Save it as UTF-8.", path=path)


def cannot_read(code: str, path: str, error: OSError) -> WakefulError:
    return WakefulError(code, "Cannot read {path}: {strerror}.", path=path, strerror=error.strerror)


def refuse_stray_link(path: str, workspace: str, home: str, code: str) -> None:
    """Refuse a link that leads into the home, or out of the workspace to anything but Markdown.

    A run can write links in its workspace, and the host reads with the owner's rights.
    """
    target = os.path.realpath(path)
    if _is_in(target, home):  # Which may itself be in the workspace.
        allowed = _is_in(target, workspace) and _is_in(os.path.realpath(workspace), home)
    else:
        allowed = _is_in(target, workspace) or target.lower().endswith(".md")
    if not allowed:
        raise WakefulError(
            code,
            "{path} links to {target}, which a run may not be given. Copy the text instead.",
            path=path,
            target=target,
        )


def _is_in(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(os.path.realpath(folder), ""))
