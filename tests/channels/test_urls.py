import pytest

from tests.channels.letters import attempt
from tests.support.receivers import ChatServices
from wakeful.config.masking import Masker
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio

SECRET = "S3cretS3cretS3cret42"
TELEGRAM = f"tgram://123456789:{SECRET}"


@pytest.mark.parametrize(
    ("url", "service", "masked"),
    [
        (f"{TELEGRAM}/42?silent=yes", "Telegram", "tgram://…"),
        (f"https://hooks.slack.com/services/T1/B2/{SECRET}", "Slack", "slack://…"),
        (f"https://discord.com/api/webhooks/1111/{SECRET}", "Discord", "discord://…"),
        (
            f"https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key={SECRET}",
            "WeCom Bot",
            "wecombot://…",
        ),
        (f"feishu://{SECRET}", "Feishu", "feishu://…"),
        (f"ntfy://{SECRET}", "ntfy", "ntfy://…"),
        (f"ntfys://push.example.com/{SECRET}?tags=a", "ntfy", "ntfys://push.example.com/…"),
        (f"mailtos://me:{SECRET}@example.com", "E-Mail", "mailtos://example.com/…"),
        (f"mailtos://example.com?user=me&pass={SECRET}", "E-Mail", "mailtos://example.com/…"),
        (f"json://example.com/alerts?+X-Key={SECRET}", "JSON", "json://example.com/…"),
        (
            f"webhook+https://example.com/alerts/{SECRET}",
            "Webhook",
            "webhook+https://example.com/…",
        ),
        (f"webhook+http://{SECRET}@example.com:81", "Webhook", "webhook+http://example.com:81/…"),
    ],
)
async def test_a_url_is_named_and_masked_with_no_request(router, chat, url, service, masked):
    info = await router.inspect(url)
    assert (info.service, info.masked, info.signed) == (service, masked, service == "Webhook")
    words = "alerts for me at example.com: yes"
    assert Masker(info.secret_values)(f"{SECRET} {words}") == f"[secret] {words}"
    assert (SECRET in repr(info), chat.requests) == (False, [])


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        (SECRET, "not a channel's URL"),
        (f"{TELEGRAM}/42\n", "one line"),
        (f"telegramm://{SECRET}", "Did you mean telegram"),
        (f"https://example.com/{SECRET}", "webhook+https://"),
        (f"tgram://{SECRET}", "malformed"),
        (f"slack://{SECRET}", "malformed"),
        (TELEGRAM, "names no chat"),
        (f"{TELEGRAM}/42/{SECRET}!", "malformed"),
        (f"{TELEGRAM}/42?silnet=yes", "Did you mean silent"),
        (f"{TELEGRAM}/42?retry=3", "retries by itself"),
        (f"{TELEGRAM}/42?overflow=truncate", "never cuts"),
        (f"{TELEGRAM}/42?format=markdown", "Remove format="),
        (f"{TELEGRAM}/42?template=/tmp/x.json", "Remove the option template="),
        (f"{TELEGRAM}/42?rto=600", "30 seconds"),
        (f"mailtos://example.com?user=me&pass=a&{SECRET}=b", "does not know"),
        (f"{ChatServices.URLS['slack']}?overflow=attach", "takes no files"),
        (f"webhook://example.com/{SECRET}", "webhook+https://"),
        (f"webhook+ftp://example.com/{SECRET}", "malformed"),
        (f"webhook+https://example.com:{SECRET}", "malformed"),
        (f"webhook+https:///{SECRET}", "malformed"),
        (f"webhook+https://example.com/#{SECRET}", "never sent"),
        ("file://briefs", "absolute path"),
        ("file:///briefs?name=x", "no options"),
        ("desktop://?sound=yes", "no path or options"),
    ],
)
async def test_a_bad_url_is_refused_without_repeating_its_secret(router, chat, url, reason):
    with pytest.raises(WakefulError) as refusal:
        await router.inspect(url)
    assert refusal.value.code == "channel_invalid"
    assert reason in refusal.value.message
    assert SECRET.lower() not in refusal.value.message.lower()
    router.warm(url)
    assert ((await attempt(router, url)).verdict, chat.requests) == ("refused", [])
