"""A proposal's times, days and dates against the words that it quotes. It is Monday 1 March."""

import pytest

from tests.domain.test_drafting_rules import accepts

# The words | what a capable model proposes | what must be refused. No key means cron.
PHRASINGS = """
weekdays at 8 | 0 8 * * 1-5 | 0 9 * * 1-5 | 0 8 * * * | 0 8 * * 1
at 8 in the evening | 0 20 * * * | 30 20 * * * | 0 8 * * *
daily at 8 P.M. | 0 20 * * * | 0 8 * * * | 0 20 * * 1-5 | 0 20 1 * *
at 12am | 0 0 * * * | 0 12 * * *
at 7:45 | 45 7 * * * | 0 7 * * *
at 08:00 | 0 8 * * * | 0 20 * * *
at 9 and 17 | 0 9,17 * * * | 0 9,13,17 * * *
at 9:00 and 9:30 | 0,30 9 * * * | 0,15 9 * * *
twice a day, at 9am and 5pm | 0 9,17 * * * | 0 9,21 * * * | every=12h
every weekday at half past eight | 30 8 * * mon-fri | 30 7 * * 1-5 | 0 8 * * 1-5
at a quarter to eight | 45 7 * * * | 45 6 * * * | 15 8 * * *
at ten to six | 50 5 * * * | 10 6 * * *
at twenty past nine | 20 9 * * * | 0 20 * * *
every day at seven forty-five | 45 7 * * * | 0 7 * * *
every morning at six thirty | 30 6 * * * | 30 18 * * *
daily at 0730 | 30 7 * * * | 0 7 * * *
daily at 830am | 30 8 * * * | 30 20 * * *
noon | 0 12 * * * | 0 13 * * * | 0 0 * * *
at midnight | @daily | 0 12 * * *
Fridays at midnight | 0 0 * * sat | 0 0 * * thu
every night at 2 | 0 2 * * * | 0 14 * * *
every night at 11 | 0 23 * * * | 0 11 * * *
Mon-Thu at 9 | 0 9 * * 1-4 | 0 9 * * 1,4
Mon, Wed and Fri at 6pm | 0 18 * * 1,3,5 | 0 18 * * 1-5
every day except Sunday at 7 | 0 7 * * 1-6 | 0 7 * * 0
weekdays but not Fridays at 7 | 0 7 * * 1-4 | 0 7 * * 1-5
on weekends at 10 | 0 10 * * 6,7 | 0 10 * * 6
on the 1st of every month at 9 | 0 9 1 * * | 0 9 2 * * | 0 1 1 * * | 0 9 * * *
on the 1st and 15th at 9 | 0 9 1,15 * * | 0 9 1 * *
the last day of the month at 18:00 | 0 18 L * * | 0 18 * * * | 0 18 28 * *
the first Monday of the month at 9 | 0 9 * * 1#1 | 0 9 * * 1 | 0 9 * * 2#1
every year on May 3rd at 9 | 0 9 3 5 * | 0 9 5 3 * | 0 9 3 * *
every other Friday at 9 | every=2w,startAt=2027-03-05 09:00 | 0 9 * * fri | every=2w
every second Friday at 9 | every=14d,startAt=2027-03-05 09:00 | every=14d,startAt=2027-03-04 09:00
every 3 days at 9 | every=3d,startAt=09:00 | 0 9 * * * | every=3d,startAt=10:00
twice a day | every=12h | 0 9,21 * * * | every=2h
three times a day | 0 */8 * * * | every=3d
hourly | every=1h | every=1d
every hour | 0 * * * * | @daily
every minute | * * * * * | @hourly
every other hour | every=2h | every=1h
every half hour | 0,30 * * * * | @hourly
every quarter of an hour | every=15m | every=1h
every twenty minutes | every=20m | every=20h
every 15 minutes | */15 * * * * | */5 * * * *
every 45 minutes | every=45m | */45 * * * *
every 2 hours | 0 */2 * * * | 0 */3 * * *
every 2h on weekdays | 0 */2 * * 1-5 | every=2h
hourly from 9 to 5 on weekdays | 0 9-17 * * 1-5 | 0 8-17 * * 1-5 | 0 9-22 * * 1-5
every 2 hours from 8am to 6pm | 0 8,10,12,14,16,18 * * * | 0 8-18 * * *
every 15 minutes between 9 and 17 | */15 9-16 * * * | */15 8-16 * * *
hourly from 9 to 5 | every=1h,activeHours=09:00-17:00 | every=1h,activeHours=07:00-17:00
in an hour and a half | in=90m | in=1h
in 1.5 hours | in=90m | in=5h
in a week | in=7d | in=1d
in 20 minutes | at=06:20 | at=20:00
in 3 days at 9am | at=2027-03-04 09:00 | at=2027-03-03 09:00 | in=3d
tomorrow at 3pm | at=tomorrow 15:00 | at=15:00 | 0 15 * * *
at 3pm | at=15:00 | at=tomorrow 15:00
tonight at 8 | at=20:00 | at=08:00
next Friday at 9 | at=2027-03-12 09:00 | at=2027-03-11 09:00
on March 5 at 14:00 | at=2027-03-05 14:00 | at=2027-05-03 14:00 | at=2027-03-14 14:00
2027-04-02 10:00 | at=2027-04-02 10:00 | at=2027-04-03 10:00 | at=2028-04-02 10:00
daily at 9 Tokyo time | cron=0 9 * * *,tz=Asia/Tokyo | 0 10 * * *
every day at 9 | 0 9 * * * | cron=0 9 * * *,tz=Asia/Tokyo
0 8 * * 1-5 | 0 8 * * 1-5 | 0 8 * * *
in 2 hours and 15 minutes | in=135m | in=2h
last working day of the month at 17:00 | 0 17 LW * * | 0 17 * * 1-5
every hour from 10pm to 6am | 0 22-23,0-6 * * * | @hourly
每5分钟一次 | every=5m | every=1m
每月最后一天晚上八点 | 0 20 L * * | 0 20 1 * *
每月第一个周一九点 | 0 9 * * 1#1 | 0 9 * * 1
每天早上八点 | 0 8 * * * | 0 20 * * * | 0 8 * * 1
每天晚上十点半 | 30 22 * * * | 30 10 * * * | 0 22 * * *
每周五十点 | 0 10 * * 5 | 0 10 * * 4
每周一三五下午三点一刻 | 15 15 * * 1,3,5 | 15 15 * * 1
周一至周五早上7点20分 | 20 7 * * 1-5 | 20 7 * * 1,5
每个工作日九点零五分 | 5 9 * * 1-5 | 5 9 * * *
每天中午 | 0 12 * * * | 0 0 * * *
每天凌晨两点 | 0 2 * * * | 0 14 * * *
每天晚上十二点 | 0 0 * * * | 0 12 * * *
每月十五号上午九点 | 0 9 15 * * | 0 9 5 * *
每半小时 | every=30m | every=1h
每隔两个小时 | every=2h | every=2m
每天两次 | every=12h | every=2h
一个半小时后 | in=90m | in=30m
二十分钟后 | in=20m | every=20m
后天下午三点 | at=2027-03-03 15:00 | at=tomorrow 15:00
明早八点 | at=tomorrow 08:00 | at=tomorrow 20:00
3月8日9点 | at=2027-03-08 09:00 | at=2027-03-09 09:00
montags um halb acht | 30 7 * * 1 | 30 8 * * 1 | 30 7 * * 2
jeden Morgen um Viertel nach sieben | 15 7 * * * | 45 6 * * *
werktags um 7.30 Uhr | 30 7 * * 1-5 | 30 7 * * *
Montag bis Freitag um 8 Uhr 15 | 15 8 * * 1-5 | 0 8 * * 1-5
täglich um 8 am Abend | 0 20 * * * | 0 8 * * *
jeden Freitagabend um sechs | 0 18 * * 5 | 0 6 * * 5
jeden Tag um ein Uhr | 0 13 * * * | 0 2 * * *
jeden zweiten Freitag um 9 | every=2w,startAt=2027-03-05 09:00 | 0 9 * * 5
am 1. jedes Monats um 9 Uhr | 0 9 1 * * | 0 9 2 * *
alle zwanzig Minuten | every=20m | every=20h
halbstündlich | every=30m | every=1h
zweimal täglich | every=12h | every=2d
morgen um 15 Uhr | at=tomorrow 15:00 | at=15:00
morgen um 3 | at=tomorrow 15:00 | at=15:00
heute Morgen um 9 | at=09:00 | at=tomorrow 09:00
am 5.3. um 9 Uhr | at=2027-03-05 09:00 | at=2027-03-06 09:00
todos los días a las ocho y media | 30 8 * * * | 30 7 * * *
de lunes a viernes a las once | 0 11 * * 1-5 | 0 11 * * 1,5
los martes a las ocho menos cuarto | 45 7 * * 2 | 15 8 * * 2
cada día a las nueve y veinte de la noche | 20 21 * * * | 20 9 * * *
todos los días a las 8 de la mañana | 0 8 * * * | 0 20 * * *
todos los días a las 18 horas | 0 18 * * * | every=18h
el día 5 de cada mes a las 9 | 0 9 5 * * | 0 9 9 * *
mañana a las 5 de la tarde | at=tomorrow 17:00 | at=17:00
el 8 de marzo a las 10 | at=2027-03-08 10:00 | at=2027-03-09 10:00
cada dos viernes a las 9 | every=2w,startAt=2027-03-05 09:00 | 0 9 * * 5
cada media hora | every=30m | every=1h
dos veces al día | every=12h | every=2d
毎朝\uff17時 | 0 7 * * * | 0 19 * * *
平日の午前八時半 | 30 8 * * 1-5 | 30 8 * * *
毎週月曜日の午後3時 | 0 15 * * 1 | 0 3 * * 1 | 0 15 * * 0
毎週月水金の9時 | 0 9 * * 1,3,5 | 0 9 * * 1
月曜から金曜の18時30分 | 30 18 * * 1-5 | 30 18 * * 1,5
毎月1日の正午 | 0 12 1 * * | 0 12 * * *
隔週金曜日の10時 | every=2w,startAt=2027-03-05 10:00 | 0 10 * * 5
2時間ごと | every=2h | 0 2 * * *
毎時 | @hourly | @daily
毎時15分 | 15 * * * * | */15 * * * *
1日2回 | every=12h | every=2h
30分後 | in=30m | in=30h
明日の朝9時 | at=tomorrow 09:00 | at=09:00
tous les jours à 18h30 | 30 18 * * * | 0 18 * * *
le lundi à 8 heures | 0 8 * * 1 | 0 8 * * 2
каждый день в 9 | 0 9 * * * | 0 8 * * *
по пятницам в 9 | 0 9 * * 5 | 0 8 * * 5
каждые 10 минут | every=10m | every=15m
"""


def fields(text):
    if "=" not in text:
        return {"cron": text}
    return dict(pair.split("=") for pair in text.split(","))


@pytest.mark.parametrize("line", PHRASINGS.strip().splitlines())
def test_a_schedule_must_be_the_one_that_was_said(line):
    words, right, *wrong = line.split(" | ")
    assert accepts(words, **fields(right)), "good refused"
    assert [it for it in wrong if accepts(words, **fields(it))] == [], "bad accepted"


def test_a_quotation_cannot_leave_out_the_words_of_time_beside_it():
    assert not accepts("every weekday at 8, sync", "at 8", cron="0 8 * * *")
    assert not accepts("daily at 8:30, sync", "daily at 8", cron="0 8 * * *")
    assert not accepts("tomorrow at 3pm, call", "3pm", at="15:00")
    assert accepts("daily at 8, sum up the Monday notes", "daily at 8", cron="0 8 * * *")
    assert accepts("at 3pm remind me of tomorrow", "at 3pm", at="15:00")
    assert accepts("每天八点今天的新闻", "每天八点", cron="0 8 * * *")


def test_a_day_is_not_made_up():
    assert not accepts("weekly at 9", cron="0 9 * * 1")
    assert not accepts("every month at 9", cron="0 9 1 * *")
    assert not accepts("every other Friday", every="2w")


def test_a_deadline_is_the_day_that_was_said():
    def ends(words, deadline):
        return accepts(f"hourly {words}", "hourly", every="1h", endWords=words, deadline=deadline)

    assert ends("until Friday", "2027-03-05 23:59")
    assert ends("until Friday", "2027-03-06")
    assert ends("until the end of March", "2027-04-01")
    assert ends("for two weeks", "2027-03-15")
    assert not ends("until Friday", "2027-03-04 12:00")
    assert not ends("until June 3", "2027-03-06")
