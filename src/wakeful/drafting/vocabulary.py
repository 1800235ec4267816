"""Words of time in several languages, put into a small English so that one grammar reads them."""

import re
import unicodedata

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

# The meaning, then its spellings: no accents, _ for a space, and a plural s is understood.
_TABLE = """
1: one eins ein eine einer einem un une una uma
2: two a_couple zwei deux dos duas due
3: three drei trois tres tre
4: four vier quatre cuatro quatro quattro
5: five funf cinq cinco cinque
6: six sechs seis sei
7: seven sieben sept siete sete sette
8: eight acht huit ocho oito otto
9: nine neun neuf nueve nove
10: ten zehn dix diez dez dieci
11: eleven elf onze undici
at 11: a_las_once
12: twelve zwolf douze doce doze dodici
13: thirteen dreizehn trece
14: fourteen vierzehn catorce
15: fifteen funfzehn quince quinze
16: sixteen sechzehn dieciseis
17: seventeen siebzehn diecisiete
18: eighteen achtzehn dieciocho
19: nineteen neunzehn diecinueve
20: twenty zwanzig veinte vingt
25: funfundzwanzig veinticinco
30: thirty dreissig treinta trente
40: forty vierzig cuarenta
45 minute: three_quarters_of_an_hour dreiviertelstunde
45: funfundvierzig cuarenta_y_cinco 三刻
50: fifty funfzig cincuenta
90: ninety neunzig noventa
half: halbe halben einer_halben demi demie une_demi media meia mezza 半
half to: halb
quarter: viertel quart cuarto quarto un_cuarto un_quart 一刻
quarter hour: viertelstunde einer_viertelstunde
1 half: anderthalb eineinhalb
th: st nd rd 号 號
1 th: first erste ersten primer primero premier
2 th: zweite zweiten
3 th: third dritte dritten tercer
4 th: fourth vierte vierten
last: letzte letzten ultimo dernier 最后 最後 最終
last day: 最后_1天
last day month: end_of_the_month month_end monatsende fin_de_mes 月底 月末
other: alternate
times: mal vez veces fois 次 回
1 times: once einmal
2 times: twice zweimal
3 times: dreimal
second: sec sekunde sekunden segundo seconde 秒
minute: m min minuten minuto minuti 分 分钟 分鐘
hour: h hr stunde stunden heure hora ora ore uur час часа часов 小时 小時 钟头 時間 시간
day: d tag tage tagen dia jour giorno 天 日
week: woche wochen semana semaine settimana 周 週 週間 星期 礼拜 禮拜
month: monat monate monaten mes meses mois mese 月
year: jahr ano 年
oclock: o'clock uhr 点 點 点钟 时 時
every: each jede jeden jeder cada todos todas chaque tous toutes ogni 每 每隔 毎 ごと おき
every hour: hourly stundlich 毎時
every half hour: half-hourly halbstundlich
every quarter hour: viertelstundlich
every day: daily everyday taglich diario diariamente
every week: weekly wochentlich semanal semanalmente
every 2 week: fortnightly biweekly every_fortnight zweiwochentlich 隔週 隔周
every 2 day: 隔天 隔日
every month: monthly monatlich mensual mensualmente
every year: yearly annually jahrlich
every morning: jeden_morgen cada_manana todas_las_mananas
every night: nightly
morning: morgens am_morgen fruh vormittag la_manana madrugada matin 早 早上 早晨 上午 凌晨 朝 午前
afternoon: nachmittag tarde apres-midi 下午 傍晚 午後 夕方
night: evening abend nacht noche soir 晚 晚上 夜 夜里 半夜 深夜 晩
12 pm: noon midday mittag midi mediodia mezzogiorno 中午 正午
00:00: midnight mitternacht minuit medianoche mezzanotte 午夜 真夜中
am: a.m. a.m
pm: p.m. p.m
today: heute hoy aujourd'hui 今天 今日
today morning: this_morning heute_morgen esta_manana 今早 今朝
today night: tonight this_evening esta_noche 今晚 今夜
tomorrow: morgen manana demain 明天 明日 あした
tomorrow morning: 明早 明朝
tomorrow night: 明晚
overmorrow: day_after_tomorrow ubermorgen pasado_manana apres-demain 后天 後天 明後日
in 3 day: 大后天
sun: sunday sonntag domingo dimanche 日曜 日曜日
mon: monday montag lunes lundi 月曜 月曜日
tue: tuesday dienstag martes mardi 火曜 火曜日
wed: wednesday mittwoch miercoles mercredi 水曜 水曜日
thu: thursday thur donnerstag jueves jeudi 木曜 木曜日
fri: friday freitag viernes vendredi 金曜 金曜日
sat: saturday samstag sonnabend sabado samedi 土曜 土曜日
workday: weekday working_day business_day work_day wochentag werktag werktagen
workday: wochentagen arbeitstag unter_der_woche laborable entre_semana en_semaine 工作日 平日
sat sun: weekend wochenende fin_de_semana fines_de_semana week-end 周末 週末
jan: january januar enero janvier
feb: february februar febrero fevrier
mar: march marz marzo
apr: april abril avril
may: mai mayo
jun: june juni junio juin
jul: july juli julio juillet
aug: august agosto aout
sep: september septiembre septembre
oct: october oktober octubre octobre
nov: november noviembre novembre
dec: december dezember diciembre decembre
except: not excluding but ausser nicht excepto salvo sauf 除 以外
at: um om a_las a_la as
a: an al au per pro
to: through thru till until bis vor hasta 至 到 から ~ 〜 \u2013
past: nach
less: menos moins
and: und y et e 和 と &
in: after dans en dentro_de daqui_a tra fra через
later: 后 後 以后 之后
: the on of this next from between alle der des den von de del el la los las le les 个 個 的 の に
"""
_MEANINGS = {
    spelling.replace("_", " "): meaning
    for meaning, _, spellings in (line.rpartition(": ") for line in _TABLE.strip().splitlines())
    for spelling in spellings.split()
}
_OWN_WORDS = {word for meaning in _MEANINGS.values() for word in meaning.split()}
_MEANINGS |= {word: word for word in _OWN_WORDS if word.isalpha()}

_LETTER = r"[^\W\d\u3000-\u9fff]"  # Of a script that has spaces between its words.
_LONGEST_FIRST = sorted(_MEANINGS, key=len, reverse=True)
_SPELLING = re.compile(
    "(?<!{0})({1})s?(?!{0})|({2})".format(
        _LETTER,
        "|".join(re.escape(it) for it in _LONGEST_FIRST if re.match(_LETTER, it)),
        "|".join(re.escape(it) for it in _LONGEST_FIRST if not re.match(_LETTER, it)),
    )
)
_TOKEN = re.compile(rf"\d+(?:[:./,-]\d+)*|{_LETTER}+|\S")
_CHINESE_DAYS = re.compile(
    "(?<=[周週期拜])[一二三四五六日天](?![次回曜])(?:[、,和至到]?[一二三四五六日](?![点點时時十]))*"
)
_JAPANESE_DAYS = re.compile(r"(?<![\d毎])[月火水木金土](?:[・、~〜]?[月火水木金土日])+曜?日?")
_DAY_LETTERS = {
    ord(letter): f" {WEEKDAYS[number % 7]} "
    for letters in ("日一二三四五六天", "日月火水木金土")
    for number, letter in enumerate(letters)
}
_NUMERAL = re.compile(
    "(?=[零一二两三四五六七八九十])零?([二三四五]?十)?([一二两三四五六七八九])?"
    "(?=[点點时時分秒个個天小周週月日号號次回])"
)


def translate(text: str) -> list[str]:
    """A word that is not of time stays as it is, and one that says nothing is dropped."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    text = " ".join(unicodedata.normalize("NFC", text).replace("\u2019", "'").split())
    text = re.sub(r"(?<=tag|och)(?=abend|morgen|fruh|nach|vorm|mittag)", " ", text)
    text = re.sub(r"(?<=\d)h(?=\d\d\b)", ":", text)
    for days in (_CHINESE_DAYS, _JAPANESE_DAYS):
        text = days.sub(lambda it: re.sub("曜日?", "", it[0]).translate(_DAY_LETTERS), text)
    text = _NUMERAL.sub(lambda it: f" {_value(it[1] or '', it[2] or '')}", text)
    text = re.sub(r"第 ?(\d)[个個]?(?:周|星期)?", r" \1 th ", text)
    return _TOKEN.findall(_SPELLING.sub(lambda it: f" {_MEANINGS[it[1] or it[2]]} ", text))


def is_known(token: str) -> bool:
    return token in _OWN_WORDS or token[0].isdecimal()


def _value(tens: str, ones: str) -> int:
    return 10 * (_digit(tens[:-1]) or bool(tens)) + _digit(ones)


def _digit(letter: str) -> int:
    return int(unicodedata.numeric(letter, 2)) if letter else 0  # Unicode gives 两 no value.
