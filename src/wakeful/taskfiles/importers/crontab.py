"""A crontab, by the rules of crontab(5), with cronie's CRON_TZ, RANDOM_DELAY and -n."""

import os
import pwd
import re
import shutil
from collections import Counter
from functools import cache

from wakeful.errors import WakefulError, msg
from wakeful.taskfiles.importers.cron_dialects import end_week_on_seven
from wakeful.taskfiles.importers.job import (
    NO_TIME_LIMIT,
    Job,
    Place,
    Recipient,
    json_digest,
    name_channels,
    require_few,
    shell_line,
    unsupported,
)

MOST_VARIABLES = 200  # Each job below them gets its own copy.
_SHELL = "/bin/sh"
_SETTING = re.compile(r"""(["']?)([A-Za-z_]\w*)\1\s*=(.*)""")
_ENTRY = re.compile(r"-?(@\w+|[\d*~]\S*(?:\s+\S+){4})\s+(\S.*)")
_NO_NAME = re.compile(r"m(in\w*)?\s+h(our)?\s|@\w+\s|[\d*][\d*,/-]*\s+[\d*][\d*,/-]*\s|\W*$", re.I)
_ESCAPE_OR_PERCENT = re.compile(r"\\.|%")
_TIME_FIELD = re.compile(r"[\d*?][\d*?,/#L-]*")
_LONG_NAME = re.compile(
    r"(?i)\b(sun|mon|tue|wed|thu|fri|sat|jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec)"
    r"(?:[a-z]{0,3}day|r?uary|ch|il|[ey]|ust|(?:tem|o|em)ber)\b"
)
_ASSIGNMENTS = re.compile(r"""(?:\w+=(?:"[^"]*"|'[^']*'|[^\s"'$`;])*\s+)*""")
_FLAGS = re.compile(r"(?:-[a-z]+\s+)*")
_OF_MAIL = ("MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING")
_CRONS_OWN = ("CRON_TZ", "RANDOM_DELAY", "MAILTO", "LOGNAME", *_OF_MAIL)
# With these, some crons decide whether a job runs or is mailed. To others they are variables.
_OF_OTHER_CRONS = re.compile(
    r"CRON_(WITHIN|MAIL_\w+|BATCH_\w+|INHERIT_VARIABLES)|START_HOURS_RANGE|PERSISTENT"
)


def read(text: str, place: Place) -> list[Job]:
    if text.lstrip().startswith(("{", "[")):
        raise WakefulError("import_invalid", "The file is JSON. Give what `crontab -l` prints.")
    path = place.path or ""
    system = place.system or path == "/etc/crontab" or os.path.dirname(path) == "/etc/cron.d"
    jobs, seen, comment = [], Counter[str](), ""
    variables: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("#"):
            words = line.strip("#-=* \t")
            # The first line of the paragraph above a job names it, but a heading of columns or a
            # job that is commented out does not.
            comment = "" if _NO_NAME.match(line.lstrip("# \t")) else comment or words
            continue
        if setting := _SETTING.fullmatch(line):
            variables[setting[2]] = _unquoted(setting[3].strip())
            if len(variables) > MOST_VARIABLES:
                raise WakefulError(
                    "import_too_large",
                    "Line {number} is past the limit of {most_variables} variables.",
                    number=number,
                    most_variables=MOST_VARIABLES,
                )
        elif line:
            # A job is known by what it says, since lines move. Cron runs each of two twins.
            seen[said := " ".join(line.split())] += 1
            job = Job(json_digest(said, seen[said]), f"line {number}")
            with job.or_skipped():
                _read_entry(job, line, comment, variables, place, system=system)
            if seen[said] > 1:
                job.notes.append("An earlier line is the same. Both run, as they did in cron.")
            jobs.append(job)
            require_few(len(jobs))
        comment = ""
    return name_channels(jobs)


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _read_entry(
    job: Job, line: str, comment: str, variables: dict[str, str], place: Place, *, system: bool
) -> None:
    job.set_name(comment)
    if not (entry := _ENTRY.fullmatch(line)):
        # The line is not quoted, since it may be a secret's setting gone wrong.
        message = msg("It is neither NAME=value nor five time fields and a command. Correct it.")
        raise WakefulError("job_invalid", message)
    command, home = entry[2], place.home
    user, *rest = command.split(maxsplit=1)
    if _TIME_FIELD.fullmatch(user):
        message = msg("It has more than five time fields. A crontab has no seconds or years.")
        raise WakefulError("job_invalid", message)
    account = _account(user)
    if system:
        command, home = "".join(rest), account.pw_dir if account else home
        if account is None or account.pw_uid != os.getuid():
            job.losses.append(f"It ran as {user}. Here it runs as the user who runs the host.")
    elif rest and account and not shutil.which(user, path=variables.get("PATH")):
        raise WakefulError(
            "job_invalid",
            "{user} is a user, not a command. Import it as a `system-crontab`, or give the "
            "command's full path.",
            user=user,
        )
    command = _read_flags(job, command)
    # A name goes into messages, so it leaves out the likes of PGPASSWORD=... at the start.
    job.set_name(comment, _ASSIGNMENTS.sub("", command, count=1))
    _read_schedule(job, entry[1].split(), variables, place.zone)
    job.choices |= {
        "script": _script(command, variables.get("SHELL") or _SHELL),
        "workspace": variables.get("HOME") or place.workspace or home,
        "timeout": NO_TIME_LIMIT,
    }
    job.give_variables({name: it for name, it in variables.items() if name not in _CRONS_OWN})
    if re.search(r"\+[\"']?%", command):
        job.notes.append(r"As in cron, its command ends at the first bare %. A date's needs \%.")
    if "$" in variables.get("PATH", ""):
        job.notes.append("Its PATH has a $, which is not expanded, here or in cron.")
    _read_mail(job, variables)
    job.losses += [
        f"{name} is only a variable here. Some crons read it, to decide when to run or to mail."
        for name in filter(_OF_OTHER_CRONS.fullmatch, variables)
    ]


def _read_flags(job: Job, command: str) -> str:
    """Gives the command without them. -q (no log) and -s (no overlap) ask for nothing new."""
    rest = _FLAGS.sub("", command, count=1)
    flags = set(re.findall("[a-z]", command.removesuffix(rest)))
    if "n" in flags:
        job.choices["deliverWhen"] = "failure"
    job.lose_keys([f"-{it}" for it in sorted(flags - set("nqs"))])
    return rest


def _read_mail(job: Job, variables: dict[str, str]) -> None:
    if "MAILTO" in variables:
        addresses = filter(None, map(str.strip, variables["MAILTO"].split(",")))
        job.recipients = [Recipient("email", it) for it in addresses]
    job.notes += [
        f"{name} is dropped. The channel decides a mail's sender and form."
        for name in _OF_MAIL
        if name in variables
    ]


def _read_schedule(job: Job, fields: list[str], variables: dict[str, str], zone: str) -> None:
    if fields[0].lower() == "@reboot":
        raise unsupported("@reboot is no time of day. Leave it in cron, or make it a service.")
    *others, weekdays = (_LONG_NAME.sub(r"\1", it) for it in fields)
    job.choices |= {
        "cron": " ".join([*others, end_week_on_seven(weekdays)]),
        "tz": variables.get("CRON_TZ") or zone,
        "missed": "skip",
    }
    if (minutes := variables.get("RANDOM_DELAY", "")).isdecimal() and minutes.strip("0"):
        job.choices["jitter"] = f"{minutes}m"
    elif minutes and not minutes.isdecimal():
        job.losses.append("Its RANDOM_DELAY is no number of minutes, and is dropped. See --jitter.")
    if "CRON_TZ" not in variables and variables.get("TZ", zone) != zone:
        job.notes.append(f"TZ is only for the command. As in cron, its times are in {zone}.")


def _script(command: str, shell: str) -> str:
    """A bare % is a new line, and all that follows the first is standard input."""
    lines = _ESCAPE_OR_PERCENT.sub(lambda it: {"%": "\n", r"\%": "%"}.get(it[0], it[0]), command)
    command, _, stdin = lines.partition("\n")
    if not command.strip():
        raise WakefulError("job_invalid", "It has no command. Give it one.")
    if shell == _SHELL and not stdin:
        return command
    return shell_line([shell, "-c", command], stdin and stdin.removesuffix("\n") + "\n")


@cache
def _account(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except (KeyError, ValueError):
        return None
