"""Times, durations, hours and zones as people type them, in English and Chinese."""

# ruff: noqa: RUF001 (Full-width marks are among the spellings.)

import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import pytest

from wakeful.domain.schedule import ActiveHours
from wakeful.domain.times import canonical_zone, format_time, parse_duration, parse_time, say_time
from wakeful.errors import WakefulError

SHANGHAI = ZoneInfo("Asia/Shanghai")
NOW = datetime(2027, 2, 24, 12, 30, tzinfo=SHANGHAI)  # A Wednesday.


def rows(table):
    """Each spelling, with the value that it is listed under."""
    return [(typed, value) for value, spellings in table.items() for typed in spellings.split("|")]


def read(typed, **how):
    return parse_time(typed, SHANGHAI.key, NOW, **how).astimezone(SHANGHAI).replace(tzinfo=None)


def refusal(parse, *arguments):
    with pytest.raises(WakefulError) as refused:
        parse(*arguments)
    return refused.value


TIMES = {
    "2027-02-25 09:00": "9am tomorrow|tomorrow at 9 a.m.|9:00 tomorrow|nine am|9.00am|9am CST|"
    "tomorrow morning at 9|9 tomorrow morning|9am CST tomorrow|9am UTC+8|1am GMT|thurs 9am|"
    "02:00 Europe/Berlin|in 1 day at 9am|明天 9 点|明天9点|明天九点整|明早9点|明天上午9:00|"
    "明天，９：００|明日早上九点钟|明天的9点。|明天 9 點|北京时间明天上午9点|周四9点|9点|1天后9点",
    "2027-02-25 09:30": "明天9点半|明天九点三十分|明天9点30|明天9时30分|9.30 AM",
    "2027-02-25 09:05": "明天九点零五分|明天9点5分|明天9点05",
    "2027-02-25 12:00": "noon|12 noon|midday|tomorrow noon|noon tomorrow|tomorrow at noon|"
    "12:00 noon tomorrow|明天中午|明天中午12点|明天12点",
    "2027-02-25 13:00": "明天中午1点|明天下午1点|明天13点|明天下午13点|tomorrow at 13",
    "2027-02-25 15:15": "明天下午三点一刻|明天下午3:15|tomorrow afternoon 3:15",
    "2027-02-25 02:00": "明天凌晨2点|明天凌晨两点|明天02点|tomorrow 2:00",
    "2027-02-25 00:00": "midnight|midnight tonight|tonight at midnight|today 24:00|12am tonight|"
    "tomorrow|明天|今晚12点|晚上12点|明天0点|明天零点|今天24点|午夜",
    "2027-02-25 00:30": "今晚12点半|tonight at 12:30",
    "2027-02-24 21:00": "tonight at 9|9 tonight|9 in the evening|this evening at 9|今晚9点|"
    "晚上九点|wednesday 9pm|this wednesday 9pm|周三晚9点",
    "2027-02-24 14:30": "in 2 hours|in two hours|2h from now|2 hours later|2小时后|两个小时以后",
    "2027-02-24 13:00": "in half an hour|in 30 minutes|半小时后|三十分钟之后",
    "2027-02-24 12:30": "now|现在",
    "2027-02-21 12:30": "3 days ago|三天前",
    "2027-02-26 17:00": "5pm friday|5pm on Fri.|this friday 5pm|day after tomorrow 5pm|"
    "周五下午5点|星期五 17:00|這週五下午５點|本周五17点|礼拜五下午五点|后天下午5点",
    "2027-02-27 09:00": "大后天9点|3天后上午9点|9am sat",
    "2027-02-28 07:00": "星期天早上七点|周日7点",
    "2027-02-22 00:00": "本周一|前天|monday this week|day before yesterday",
    "2027-02-19 00:00": "last friday|上周五|friday last week",
    "2027-03-05 09:00": "friday next week 9am|next week friday 9am|下周五9点|下个星期五上午九点",
    "2027-03-01 00:00": "monday|周一|March 1st|1st of next month|20270301|2027年3月1日|2027-Mar-1",
    "2027-03-01 09:00": "2027年3月1日 9:00|2027年3月1日9点|2027 年 03 月 01 日 09:00|3月1号上午9点|"
    "二〇二七年三月一日九点|3月1日（周一）9:00|今年3月1日9点|下个月1号9点|下周一9点|"
    "２０２７－０３－０１　０９：００|\u200e2027/\u200e3/\u200e1 9:00\u202fAM|next monday 9am|"
    "Mon 2027-03-01 09:00 CST|Mon 2027-03-01 09:00:00 CST (Asia/Shanghai)|Mon 1 Mar 09:00|"
    "Mon, 01 Mar 2027 01:00:00 GMT|Mon, 1 Mar 2027 09:00:00 +0800|Mon Mar  1 09:00:00 CST 2027|"
    "Monday, March 1st, 2027 at 9am|9am on the 1st of March|1-Mar-2027 09:00|20270301T010000Z",
    "2027-03-13 08:00": "13.03.2027 08:00|13/03/2027 8am|03/13/2027 8am|13-3-2027 8:00|13/3 8am",
    "2027-03-02 03:00": "2027-03-01T09:00-10:00|2027-03-01 09:00:00-10:00|2027-03-01 09:00 -10|"
    "2027-03-01 09:00-1000|2027-03-01 09:00 UTC-10|2027-03-01 09:00-10:00|1 March 14:00-05:00",
    "2027-03-03 00:00": "3/3/2027|03.03.2027",
    "2027-09-01 00:00": "Sept 1|Sep. 1, 2027",
    "2028-01-01 00:00": "Jan 1|1月1日|明年1月1日",
    "2028-02-29 00:00": "Feb 29",
}
UNCLEAR = {
    "2027-01-02 or 2027-02-01": "01/02/2027|1.2.2027 08:00|01-02-2027|０１／０２／２０２７",
    "09:00 or 21:00": "9|９|tomorrow 9|tomorrow at 9|9 o'clock|march 1 at 9|明天 9",
    "03:00 or 15:00": "明天3点|三点",
    "2027-02-26 or 2027-03-05": "next friday|next fri 9am",
    "2027-02-15 or 2027-02-22": "last monday",
    "2027-02-20 or 2028-02-20": "Feb 20|2月20日",
    "00:00 or 24:00": "tomorrow midnight|midnight on friday|明天午夜",
    "2027-03-01 is a Monday": "Tue 2027-03-01 09:00|3月1日 周二|Wed 1 March",
    "America/New_York (UTC-05:00)": "9am EST",
    "Add the hour": "tomorrow morning|tonight|明天下午|明晚",
    "24-hour clock": "晚上1点|明天上午12点|9pm in the morning|tonight at 2",
    "not a range": "09:00-17:00|9:00-10:00|tomorrow 9am-11|March 1 09:00-09:30|22:00-13:00",
    "'in 30m'": "30m|30分钟",
    "Write it like": "March|2027|March 2027|2027年3月|the 15th|15号|friday 13|1 March 27|13.03.27|"
    "9.30|9-17|0900|1700000000|2027-13-01|2027-02-30|2月30日|13月1日|13pm|25:00|24:01|9:60|"
    "09:00:60|明天25点|明天9点5|3月19点|9am 5pm|9am-5pm|9:00 9:30|明天9点10点|tomorrow yesterday|"
    "mon tue|march 1 2|tomorrow 9am banana|tomorrow 9am sharp|1 march 2027 m|2027-03-01 9|"
    "in 2 hours banana|in 5|in 2 hours at 9am|明天9点左右|明天9点前|9点以后|每天9点|两三天后|"
    f"下下周一|next week|下周|1 March 9999|9am Mars/Olympus|tomorrow{' x' * 60}|,|.",
}


def test_each_spelling_of_a_time_is_read():
    assert [(typed, f"{read(typed):%F %H:%M}") for typed, _ in rows(TIMES)] == rows(TIMES)


@pytest.mark.parametrize(("typed", "said"), rows(UNCLEAR))
def test_an_unclear_time_is_refused_with_its_readings(typed, said):
    error = refusal(read, typed)
    assert error.code == "time_invalid"
    assert said in error.message


def test_junk_beside_a_time_is_never_dropped():
    for typed, _ in rows(TIMES):
        for spoilt in (f"{typed} xyzzy", f"banana {typed}", f"{typed}吧", f"{typed} 77"):
            assert refusal(read, spoilt).code == "time_invalid"


@pytest.mark.parametrize(
    ("typed", "meant"),
    rows({"02-22": "monday|this monday|周一9点", "02-24": "noon|wednesday", "02-01": "Feb 1"}),
)
def test_what_recurs_looks_back_when_asked_to(typed, meant):
    assert f"{read(typed, past=True):%Y-%m-%d}" == f"2027-{meant}"


def test_an_abbreviation_must_be_the_zones_own_and_settles_a_repeated_hour():
    def instant(typed, zone):
        return format_time(parse_time(typed, zone, NOW))

    assert instant("2027-03-01 09:00 CST", "America/Chicago") == "2027-03-01T15:00:00.000Z"
    assert instant("2027-11-07 01:30 CDT", "America/Chicago") == "2027-11-07T06:30:00.000Z"
    assert instant("2027-11-07 01:30 CST", "America/Chicago") == "2027-11-07T07:30:00.000Z"
    assert "is on -0500" in refusal(instant, "2027-07-01 09:00 CST", "America/Chicago").message
    message = refusal(instant, "Mon 2027-03-01 09:00 CST", "UTC").message
    assert "Asia/Shanghai (UTC+08:00) or America/Chicago (UTC-06:00)" in message
    assert refusal(instant, "11月7日凌晨1点半", "America/Chicago").code == "time_ambiguous"
    assert refusal(instant, "14.03.2027 2:30am CST", "America/Chicago").code == "time_nonexistent"


def test_every_time_that_is_printed_reads_back_as_itself():
    chance = random.Random(15)
    moments = [("Europe/Moscow", datetime(2014, 10, 25, h, 30, tzinfo=UTC)) for h in (21, 22)]
    for zone in sorted(available_timezones() - {"localtime"}):
        start = datetime(chance.randrange(1972, 2100), 1, 1, tzinfo=UTC)
        moments.append((zone, start + timedelta(seconds=chance.randrange(365 * 86400))))
        change = clock_change(ZoneInfo(zone), start + timedelta(days=chance.choice((0, 182))))
        moments += [(zone, change + timedelta(minutes=it)) for it in (-30, 0, 29)]
    for zone, moment in moments:
        assert parse_time(say_time(moment, zone), zone, NOW) == moment, zone
        assert parse_time(format_time(moment), zone, NOW) == moment, zone


def clock_change(zone, start):
    """The minute at which the clocks change within half a year, or else its end."""
    before, low, high = start.astimezone(zone).utcoffset(), 0, 183 * 24 * 60
    while high - low > 1:
        middle = (low + high) // 2
        is_before = (start + timedelta(minutes=middle)).astimezone(zone).utcoffset() == before
        low, high = (middle, high) if is_before else (low, middle)
    return start + timedelta(minutes=high)


def test_everyday_times_do_not_load_the_library():
    program = """
import datetime, sys
from wakeful.domain.times import parse_time
for typed in "2027-03-01 08:00", "tomorrow 9am", "Mon 2027-03-01 09:00 UTC", "13.03.2027":
    parse_time(typed, "UTC", datetime.datetime.now(datetime.UTC))
    print("dateutil" in sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert said.split() == ["False", "False", "False", "True"]


DURATIONS = {
    90: "1.5分钟|90秒|1分30秒|一分半|９０ｓ",
    900: "15分钟|十五分钟|一刻钟|１５ 分鐘",
    1800: "半小时|半个小时|半个钟头|half an hour",
    3600: "an hour|one hour|1小时|一个小时",
    5400: "一个半小时|1小时半|一小时三十分钟|１ｈ３０ｍ|1 hour and 30 minutes|1h, 30m",
    172800: "两天|2天|two days",
    864000: "一周三天|十天|1个星期3天",
}


def test_each_spelling_of_a_duration_is_read():
    wanted = rows(DURATIONS)
    assert [(typed, parse_duration(typed).total_seconds()) for typed, _ in wanted] == wanted


@pytest.mark.parametrize("typed", ["半天", "一个月", "两三天", "５", "三点", "5分钟左右", "两天半"])
def test_a_duration_without_one_length_is_refused(typed):
    assert refusal(parse_duration, typed).code == "duration_invalid"


HOURS = {
    "09:00-17:00": "9-17|9am-5pm|9-5pm|9am-5|9 AM to 5 PM|from 9:00 a.m. until 5:00 p.m.|"
    "9:00 – 17:00|０９：００～１７：００|9点到17点|9-17点|上午9点到下午5点|从早上九点至下午五点",
    "09:00-12:00": "9-12|9am to noon|9am-12|上午9点到12点",
    "12:00-17:00": "12-5pm|noon-5pm|中午到下午5点",
    "14:00-17:00": "2pm-5|下午2点到5点",
    "22:00-06:00": "22-6|10pm-6am|10-6am|10pm-6|晚上10点到早上6点|晚上10点到6点",
    "09:00-05:00": "09:00-05:00|9-05|9am-5am",
    "11:00-10:00": "11:00-10:00",
    "12:00-24:00": "noon-midnight|12-24",
    "00:00-06:00": "0-6|midnight-6am|12-6am",
}
UNCLEAR_HOURS = {
    "09:00-17:00 or 09:00-05:00": "9-5|9:00-5:00|09:00-5:00|9 to 5|９－５|9点到5点",
    "08:30-17:30 or": "8:30-5:30",
    "12:00-13:00 or": "12-1",
    "02:00-05:00 or 14:00-17:00": "2点到5点",
    "08:00-20:00 or 20:00-08:00": "8-8",
    "08:00-22:00 or 20:00-22:00": "8-10pm",
    "Write it like": "8-25|24-6|9:60-10|9-17 mon|9am|9am-9am|9-12-17|09:00:30-10:00|",
}


def test_each_spelling_of_active_hours_is_read_and_stored_in_a_form_that_reads_back():
    wanted = rows(HOURS)
    assert [(typed, str(ActiveHours(typed, SHANGHAI))) for typed, _ in wanted] == wanted
    clocks = [f"{hour:02}:30" for hour in range(24)]
    for stored in (f"{start}-{end}" for start in clocks for end in clocks if start != end):
        assert str(ActiveHours(stored, SHANGHAI)) == stored


@pytest.mark.parametrize(("typed", "said"), rows(UNCLEAR_HOURS))
def test_unclear_active_hours_are_refused_with_their_readings(typed, said):
    error = refusal(ActiveHours, typed, SHANGHAI)
    assert error.code == "active_hours_invalid"
    assert said in error.message


ZONES = {
    "Asia/Shanghai": "GMT+8|UTC+8|utc +08:00|+0800|ＵＴＣ＋８|Etc/UTC+8|东八区|CST|Asia/Beijing|"
    "Beijing|北京时间|上海|China Standard Time|Asia/Shangai|Shenzhen",
    "America/Los_Angeles": "GMT-8|PDT|PT|Pacific Time|San Francisco|America/Los",
    "America/Chicago": "CST|UTC-6",
    "Asia/Kolkata": "UTC+5:30|GMT+5.5|IST|India|Asia/Mumbai",
    "Europe/Berlin": "Germany|Europe/Berlim|CEST|UTC+1",
    "America/St_Johns": "UTC-3:30|UTC-2:30",
}


@pytest.mark.parametrize(("typed", "zone"), rows(ZONES))
def test_what_is_no_zone_is_refused_with_those_that_it_may_mean(typed, zone):
    error = refusal(canonical_zone, typed)
    suggested = error.message.partition("such as Europe/Berlin.")[2]
    assert error.code == "zone_unknown"
    assert zone in suggested
    assert "Etc/" not in suggested
    assert "Brunei" not in suggested


@pytest.mark.parametrize("hours", [it for it in range(-11, 15) if it])
def test_a_zone_that_is_suggested_for_an_offset_has_that_offset(hours):
    zones = refusal(canonical_zone, f"GMT{hours:+}").message.rpartition(": ")[2]
    for zone in map(ZoneInfo, zones.rstrip(".").split(", ")):
        seasons = [datetime(datetime.now(UTC).year, month, 15, tzinfo=zone) for month in (1, 7)]
        assert timedelta(hours=hours) in [it.utcoffset() for it in seasons]


def test_nothing_is_suggested_for_what_is_like_no_zone():
    assert refusal(canonical_zone, "Mars/Olympus").message.endswith("such as Europe/Berlin.")
