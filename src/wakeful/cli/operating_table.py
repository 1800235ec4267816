"""The local commands that look after a host."""

from wakeful.cli.table import ADDRESS, Command, Option


def _file(help: str) -> Option:
    return Option(key="file", flag="file", kind="folder", metavar="FILE", required=True, help=help)


COMMANDS = [
    Command(
        name="host restart",
        help="Restart the host as the installed version, at the same address.\n\nLive runs get "
        "shutdown_grace. Slots that come meanwhile are queued for the new host.",
        example="wakeful host restart --drain",
        options=[
            Option(key="drain", flag="drain", kind="switch", help="Let every live run finish.")
        ],
        fails=["config_invalid", "host_failed"],
    ),
    Command(
        name="service install",
        help="Have systemd or launchd start the host, now and from now on.\n\nThe service gets "
        "this shell's PATH. It takes over from a running host, and keeps its address.",
        example="wakeful service install",
        options=ADDRESS,
        fails=["service_unavailable", "config_invalid", "host_failed"],
    ),
    Command(
        name="service uninstall",
        help="Stop the service and remove it. The home stays.",
        example="wakeful service uninstall",
        options=[],
        fails=[],
    ),
    Command(
        name="service status",
        help="Say whether the service runs, and whether it outlives a logout or a reboot.",
        example="wakeful service status",
        options=[],
        fails=[],
    ),
    Command(
        name="backup",
        help="Save the ledger, settings, secrets, channels, profiles, records and baselines.\n\n"
        "A host may be running. The file holds your secrets, and is not encrypted.",
        example="wakeful backup wakeful.tar.gz",
        options=[
            _file("The archive to write."),
            Option(key="replace", flag="replace", kind="switch", help="Overwrite FILE."),
        ],
        fails=["file_exists", "ledger_missing", "ledger_damaged", "postgres_client_missing"],
    ),
    Command(
        name="restore",
        help="Put a backup in place of this home's data, which is kept aside.\n\nStop the host "
        "first. Tasks come back paused, and work that may have been done since the\nbackup is "
        "not repeated.",
        example="wakeful restore wakeful.tar.gz",
        options=[_file("An archive from `wakeful backup`.")],
        fails=["host_already_running", "backup_invalid", "ledger_too_new", "database_not_empty"],
    ),
    Command(
        name="fleet move",
        help="Copy this home's SQLite ledger into the empty database that database_url names.\n\n"
        "Stop the host first. Secrets, channels, profiles and baselines go too. It is all or\n"
        "nothing, and the SQLite file is left as it is.",
        example="wakeful fleet move",
        options=[],
        fails=[
            *("host_already_running", "database_url_missing", "database_not_empty"),
            *("ledger_unavailable", "ledger_moved", "move_failed"),
        ],
    ),
]
