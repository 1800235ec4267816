"""The proxy that the host's own environment names."""

from urllib.request import getproxies, proxy_bypass


def owners_proxy(scheme: str, host: str) -> str | None:
    """Its URL, if this request is to go through it. It may itself be private."""
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
