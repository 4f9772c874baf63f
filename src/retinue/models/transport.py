"""The HTTP client under a model that Retinue builds."""

from urllib.request import getproxies

import httpx2
import openai

_MOST_CONNECTIONS = 1000


def http_client(concurrency: int | None, proxy: str | None) -> httpx2.AsyncClient:
    """Make a client on aiohttp, since the default pool looks at every connection for each call."""
    limits = httpx2.Limits(max_connections=max(_MOST_CONNECTIONS, concurrency or 0))
    proxies = (url for scheme, url in getproxies().items() if scheme in ("http", "https", "all"))
    if proxy:
        return openai.DefaultAsyncHttpxClient(limits=limits, proxy=proxy)
    if any(url.lower().startswith(("socks", "https:")) for url in proxies):  # beyond aiohttp
        return openai.DefaultAsyncHttpxClient(limits=limits)
    return openai.DefaultAioHttpClient(limits=limits)
