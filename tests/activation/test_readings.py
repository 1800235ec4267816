"""What a watch saw, as it is shown where the watch is made or tried."""

import pytest

from wakeful.domain.types import json_size
from wakeful.domain.verdict import LARGEST_TEXT

pytestmark = pytest.mark.anyio


async def tried(task):
    await task.check("test", commit=False)
    return task.checked.reading


async def test_a_test_reads_afresh_and_leaves_no_shortcut(web, watch):
    page = await watch("url", web.serve("/", "<p>Tea: 3", headers={"ETag": "1"})).baseline()
    assert page.checked.reading == "Tea: 3"
    assert await page.is_still()
    assert page.checked.reading is None
    assert await tried(page) == "Tea: 3"
    web.serve("/", "<p>Tea: 4", headers={"ETag": "2"})
    assert await tried(page) == "Tea: 4"
    assert (await page.news()).text == "-Tea: 3\n+Tea: 4"
    assert web.visits[-1].headers["If-None-Match"] == "1"


async def test_the_reading_of_a_feed_and_of_files(web, watch, workspace):
    items = "<item><title>One</title></item><item><title>Two</title></item>"
    url = web.serve("/", f'<rss version="2.0"><channel>{items}</channel></rss>', "text/xml")
    assert await tried(watch("feed", url)) == "One\n\nTwo"
    (workspace / "a").touch()
    assert await tried(watch("file", workspace)) == f"1 file\n{workspace}/a"


async def test_a_long_reading_is_masked_and_cut(watch):
    reading = await tried(watch("command", 'yes "$KEY é" | head -20000', {"KEY": "hunter2"}))
    assert reading.startswith("[secret] é\n")
    assert reading.endswith("[Cut. The whole reading has 219,999 characters]")
    assert LARGEST_TEXT - 20 < json_size(reading) <= LARGEST_TEXT
