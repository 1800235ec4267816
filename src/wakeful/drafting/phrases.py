"""What a phrase in lower case says of time. A number that is missed costs the person a question."""

import re
import unicodedata

_ONE_TO_TWELVE = (
    "one two three four five six seven eight nine ten eleven twelve",
    "eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf",
    "une deux trois quatre cinq six sept huit neuf dix onze douze",
    "una dos tres cuatro cinco seis siete ocho nueve diez once doce",
    "uma duas três quatro cinco seis sete oito nove dez onze doze",
    "una due tre quattro cinque sei sette otto nove dieci undici dodici",
)
_OTHERS = {
    0: "midnight mitternacht minuit medianoche mezzanotte",
    12: "noon midday mittag mittags midi mediodía mezzogiorno",
    15: "quarter fifteen viertel quart cuarto quarto",
    30: "half thirty halb demie media meia mezza",
}
_WORDS = {
    **{word: n for words in _ONE_TO_TWELVE for n, word in enumerate(words.split(), 1)},
    **{word: n for n, words in _OTHERS.items() for word in words.split()},
}
del _WORDS["once"]  # Eleven in Spanish, but "once a day" must not allow 11:00.
_CHINESE = re.compile(r"([二两三四五]?十)?([一二两三四五六七八九])?(?=[点點時时分个天小])")
_CHINESE_WORDS = {"半": 30, "中午": 12, "正午": 12, "午夜": 0}
HOUR = re.compile(r"hour|stund|stünd|heure|hora|\bora\b|\buur\b|час|小时|小時|時間|毎時|시간")
"""As in "hourly" and "in an hour", which have no number."""
DELAY = re.compile(r"^(?:in|after|dans|dentro de|daqui a|tra|fra|через) \d|[后後]$")
REPETITION = re.compile(
    r"\b(?:every|each|daily|weekly|monthly|jede[nr]?|täglich|chaque|tous|cada|todos|ogni)\b|[每毎]"
)


def numbers_in(text: str) -> set[int]:
    """Digits may be of any script."""
    found = {int(digits) for digits in re.findall(r"\d{1,9}", text)}
    found |= {_WORDS[word] for word in re.findall(r"\w+", text) if word in _WORDS}
    found |= {number for word, number in _CHINESE_WORDS.items() if word in text}
    for tens, ones in filter(any, _CHINESE.findall(text)):
        found.add(10 * (_digit(tens[:-1]) or bool(tens)) + _digit(ones))
    return found


def _digit(letter: str) -> int:
    return int(unicodedata.numeric(letter, 2)) if letter else 0  # Unicode gives 两 no value.
