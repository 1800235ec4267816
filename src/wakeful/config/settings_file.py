"""Reads config.toml, explains its errors, and reloads it when it changes."""

import logging
import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wakeful.config.mcp import McpServer
from wakeful.config.runtimes import AcpAgent
from wakeful.config.settings import READ_AT_START, Provider, Settings
from wakeful.errors import WakefulError, did_you_mean

log = logging.getLogger(__name__)


def read_config(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeError) as error:
        raise WakefulError(
            "config_invalid", "{path} cannot be read as UTF-8: {error}", path=path, error=error
        ) from None


def parse_settings(text: str, path: str) -> Settings:
    try:
        keys = tomllib.loads(text)
        # BaseSettings would take keys such as _env_file as orders to itself.
        if unknown := [key for key in keys if key not in Settings.model_fields]:
            raise ValueError(_unknown_key(unknown[0]))
        return Settings(**keys)
    except ValidationError as error:
        cause = "; ".join(map(_say_fault, error.errors()))
    except ValueError as error:
        cause = str(error)
    raise WakefulError(
        "config_invalid",
        "Bad setting in {path} or a WAKEFUL_ variable: {cause}{stop}",
        path=path,
        cause=cause.rstrip("."),
        stop="" if cause.endswith("?") else ".",
    )


def _unknown_key(key: str, within: str = "") -> str:
    blocks = {"": Settings, "mcp": McpServer, "runtimes": AcpAgent}
    section: Any = blocks.get(within.partition(".")[0], Provider)
    known = [*section.model_fields]
    hint = did_you_mean(key.lower(), known)
    if not hint and key in Settings.model_fields:
        hint = " Move it above the first [section]."
    return f"{within}{key} is not a setting.{hint}"


def _say_fault(fault: Any) -> str:
    *sections, key = map(str, fault["loc"])
    within = "".join(f"{section}." for section in sections)
    if fault["type"] == "extra_forbidden":
        return _unknown_key(key, within)
    return f"{within}{key}: {fault['msg'].removeprefix('Value error, ')}"


class LiveSettings:
    """The settings, read again whenever the file changes, so that an edit needs no restart."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._stamp = self._read_stamp()
        self._settings = self._at_start = parse_settings(read_config(path), path)
        self._fault: str | None = None

    def get(self) -> Settings:
        if (stamp := self._read_stamp()) != self._stamp:
            self._stamp = stamp
            try:
                self._settings = parse_settings(read_config(self._path), self._path)
                self._fault = None
            except WakefulError as error:
                self._fault = f"{error.message} The host keeps its earlier settings until then."
                log.error(self._fault)
        return self._settings

    def warnings(self) -> list[str]:
        """The changes in the file that the host has not applied."""
        warnings = [
            f"{name} has changed. Restart the host to use it."
            for name in READ_AT_START
            if getattr(self.get(), name) != getattr(self._at_start, name)
        ]
        return [*warnings, self._fault] if self._fault else warnings

    def _read_stamp(self) -> tuple[int, int, int] | None:
        try:
            stat = os.stat(self._path)
        except OSError:
            return None
        return stat.st_ino, stat.st_mtime_ns, stat.st_size
