"""A form's refusal names options by the form's own labels, in the reader's language."""

import pytest
from playwright.sync_api import expect


@pytest.mark.parametrize(
    ("locale", "words"),
    [("en-GB", "must be less than the 1h between"), ("zh-CN", "必须小于两次之间的间隔 1h")],
)
def test_a_refusal_uses_the_label_and_no_flag(host, browse, locale, words):
    task = host.add(script="true", every="1h", jitter="1m")
    page = browse(host, locale=locale)
    page.goto(f"/tasks/{task}/edit")
    page.locator("[name=jitter]").fill("2h")
    page.keyboard.press("Enter")
    field = page.locator(".field:has([name=jitter])")
    label = field.locator("label > span").inner_text()
    expect(field.locator(".error")).to_contain_text(f"“{label}” {words}")
    expect(page.locator("#preview")).to_contain_text(f"“{label}” {words}")
