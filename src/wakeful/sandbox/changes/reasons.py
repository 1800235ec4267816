"""Why a file has no copy, or why an undo left it alone."""

TOO_LARGE = "too_large"
TOO_MANY = "too_many_files"
TOO_DEEP = "too_deep"
NO_ROOM = "store_full"
DISK_FULL = "disk_full"
UNREADABLE = "unreadable"
CHANGING = "changing"
EDITED = "edited_since"
GIT_MOVED = "git_moved_on"
NOT_EMPTY = "not_empty"
NO_FOLDER = "folder_gone"
SPECIAL = "special_file"

MESSAGES = {
    TOO_LARGE: "It is too large to keep a copy of. The setting undo_file_mb is the limit.",
    TOO_MANY: "This folder was not looked into. The setting undo_max_files is the limit.",
    TOO_DEEP: "This folder is nested too deep to look into.",
    NO_ROOM: "There was no room for a copy. The setting undo_store_mb is the limit.",
    DISK_FULL: "The disk was too full for a copy.",
    UNREADABLE: "It could not be read.",
    CHANGING: "It kept changing while it was copied.",
    EDITED: "It has been changed since.",
    GIT_MOVED: "The repository has been used since, so its branches and index stay as they are.",
    NOT_EMPTY: "This folder holds files that stay.",
    NO_FOLDER: "Its folder is gone, or is no longer a folder.",
    SPECIAL: "A socket or a device cannot be made again.",
}


def say_reason(reason: str) -> str:
    """Any other reason is the system's own words."""
    return MESSAGES.get(reason, f"{reason}.")
