"""Stores the answer about reviews that `init` got while no host ran, for the next host."""

from pathlib import Path
from typing import NamedTuple

from wakeful.config.home import Home, write_private

FILE = "reviews-choice"


class ReviewChoice(NamedTuple):
    on: bool
    zone: str | None


def leave_choice(home: Home, choice: ReviewChoice) -> None:
    write_private(home.path(FILE), f"{'on' if choice.on else 'off'} {choice.zone or ''}")


def read_choice(home: Home) -> ReviewChoice | None:
    try:
        word, _, zone = Path(home.path(FILE)).read_text(encoding="utf-8").partition(" ")
    except FileNotFoundError:
        return None
    return ReviewChoice(word == "on", zone or None)


def forget_choice(home: Home) -> None:
    Path(home.path(FILE)).unlink()
