"""The web_search tool, on Brave, Tavily or SearXNG."""

from collections.abc import Iterator

import httpx2

from wakeful.runtimes.builtin.tool_child.http import client, naming_faults

RESULTS = 8


def web_search(query: str, api: str, base_url: str, key: str | None) -> Iterator[str]:
    with naming_faults(api):
        response = client().send(_request(query, api, base_url, key))
    if not response.is_success:
        fix = "the [search] block in config.toml, and its key"
        if (api, response.status_code) == ("searxng", 403):
            fix = "that search.formats in the server's settings.yml has json"
        raise ValueError(f"{api} answered HTTP {response.status_code}. The owner can check {fix}.")
    try:
        found = response.json()
    except ValueError:
        raise ValueError(f"{api} did not answer in JSON. Its base_url may be wrong.") from None
    hits = found.get("web", {}).get("results", []) if api == "brave" else found["results"]
    for hit in hits[:RESULTS]:
        excerpt = hit.get("description" if api == "brave" else "content") or ""
        yield f"{hit.get('title', '')}\n{hit.get('url', '')}\n{excerpt}\n"


def _request(query: str, api: str, base_url: str, key: str | None) -> httpx2.Request:
    build = client().build_request
    if api == "brave":
        return build(
            "GET",
            f"{base_url}/res/v1/web/search",
            params={"q": query, "count": RESULTS, "text_decorations": False},
            headers={"Accept": "application/json", "X-Subscription-Token": key or ""},
        )
    url, headers = f"{base_url}/search", {"Authorization": f"Bearer {key}"} if key else {}
    if api == "tavily":
        return build("POST", url, json={"query": query, "max_results": RESULTS}, headers=headers)
    return build("GET", url, params={"q": query, "format": "json"}, headers=headers)
