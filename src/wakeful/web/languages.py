"""The catalogs. English is the source; each folder's zh.toml maps it to Simplified Chinese."""

import re
import tomllib
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parent
LANGUAGES = {"en": "English", "zh": "简体中文"}


def choose(preferences: str) -> str:
    """The first that we speak, from a list such as Accept-Language, which browsers sort."""
    wanted = re.findall(r"(?:^|,)\s*([a-z]+)", preferences.lower())
    return next((language for language in wanted if language in LANGUAGES), "en")


def translate(text: str, language: str, folder: str) -> str:
    return text if language == "en" else _catalog(language, folder).get(text, text)


@cache
def _catalog(language: str, folder: str) -> dict[str, str]:
    """A page's own wording wins over the frame's, and that over a page's whose macro it borrows."""
    name = f"{language}.toml"
    files = [*sorted(ROOT.glob(f"pages/*/{name}")), ROOT / name, ROOT / "pages" / folder / name]
    return {key: text for file in files if file.exists() for key, text in read(file).items()}


@cache
def read(file: Path) -> dict[str, str]:
    return tomllib.loads(file.read_text(encoding="utf-8"))
