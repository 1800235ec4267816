"""Handing a home's host to the system's service manager, and taking it back."""

import math
import os
from pathlib import Path
from typing import Any

from wakeful.config.home import Home, write_private
from wakeful.engine.upkeep.persistence import MARK, Installation, installation, outlook, record_path
from wakeful.errors import WakefulError, msg
from wakeful.host import control
from wakeful.host.managers import Launchd, Systemd, manager_for

_TIDYING_SECONDS = 30  # After the grace: ending runs, the last sends, and closing the ledger.
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_CARRIED = (
    *("PATH", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *_PROXIES,
    *map(str.lower, _PROXIES),
)


def install(home: Home, bind: str | None, port: int | None) -> dict[str, Any]:
    home.create()
    grace, warnings = _vet_settings(home)
    manager, running = _manager(home), control.announced(home) or {}
    command = control.serve_command(
        bind or running.get("bind"), running.get("port") if port is None else port
    )
    env = {name: os.environ[name] for name in _CARRIED if name in os.environ}
    env |= {"WAKEFUL_HOME": home.folder, MARK: manager.name}
    text = manager.definition(command, env, math.ceil(grace) + _TIDYING_SECONDS)
    file = Path(manager.file)
    before = file.read_text("utf-8") if file.exists() else None
    file.parent.mkdir(parents=True, exist_ok=True)
    write_private(manager.file, text)
    try:
        manager.enable()  # First, so that a machine with no manager keeps the host that it has.
    except WakefulError:
        if before is None:
            file.unlink()
        else:
            write_private(manager.file, before)
        raise
    _record(home, manager)
    if changed := text != before or not running.get("service"):
        control.stop(home)
        manager.stop()
        manager.start()
        control.wait_for_host(home)
    return status(home) | {"changed": changed, "warnings": warnings}


def uninstall(home: Home) -> dict[str, Any]:
    manager = _manager(home)
    if changed := os.path.exists(manager.file):
        if (control.announced(home) or {}).get("service"):
            control.stop(home)
        manager.stop()
        manager.remove()
    Path(record_path(home)).unlink(missing_ok=True)
    return status(home) | {"changed": changed}


def status(home: Home) -> dict[str, Any]:
    manager, running = _manager(home), control.announced(home)
    found = _record(home, manager) if os.path.exists(manager.file) else None
    by_hand = running is not None and not running.get("service")
    service = {
        "manager": manager.kind,
        "name": manager.name,
        "file": manager.file,
        "installed": found is not None,
        "enabled": found is not None and found.enabled,
        "running": running is not None and not by_hand,
        "url": running and running["url"],
    }
    return {"service": service, "persistence": outlook(home, managed=not by_hand)}


def start(home: Home, *, moved: bool) -> dict[str, Any] | None:
    """Start the service's host. None if there is no service, or a host is running."""
    if installation(home) is None or home.host_pid() is not None:
        return None
    if moved:
        message = msg(
            "The service decides the address. Give --bind or --port to `service install`."
        )
        raise WakefulError("service_installed", message)
    _vet_settings(home)
    _manager(home).start()
    return control.as_reply(control.wait_for_host(home), changed=True)


def stop_retrying(home: Home) -> None:
    """A manager leaves a host that was told to stop, but goes on starting one that fails."""
    if installation(home) is not None:
        _manager(home).stop()


def _manager(home: Home) -> Systemd | Launchd:
    manager = manager_for(home)
    found = installation(home)
    if found and os.path.basename(found.file) == os.path.basename(manager.file):
        manager.file = found.file  # XDG_CONFIG_HOME may differ in this shell.
    return manager


def _record(home: Home, manager: Systemd | Launchd) -> Installation:
    found = Installation(manager.kind, manager.file, manager.is_enabled(), manager.lingers())
    found.save(home)
    return found


def _vet_settings(home: Home) -> tuple[float, list[str]]:
    """A service does not get this shell's variables. Gives shutdown_grace, and warnings."""
    from wakeful.config.models import providers
    from wakeful.config.secrets import Secrets
    from wakeful.config.settings import Settings
    from wakeful.config.settings_file import LiveSettings

    for name in Settings.model_fields:
        if os.environ.get(variable := f"WAKEFUL_{name.upper()}"):
            raise WakefulError(
                "config_invalid",
                "The service would not see {variable}. Unset it, and use {config}.",
                variable=variable,
                config=home.config,
            )
    settings = LiveSettings(home.config).get()
    keys = {provider.api_key_env for provider in providers(settings).values()}
    keys.add(settings.search.key_name if settings.search else None)
    lost = {key for key in keys if key and os.environ.get(key)} - Secrets(home).all().keys()
    return settings.shutdown_grace.total_seconds(), [
        f"The service does not see this shell's {key}. Run `wakeful secret set {key}`."
        for key in sorted(lost)
    ]
