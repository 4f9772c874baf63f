"""Chat completions as plain JSON, which is what LangChain writes and reads."""

from typing import Any

import httpx2
from openai import APIConnectionError, AsyncOpenAI, AsyncStream, RequestOptions
from openai.resources.chat import AsyncCompletions


class PlainCompletions(AsyncCompletions):
    def __init__(self, client: AsyncOpenAI, http: httpx2.AsyncClient) -> None:
        super().__init__(client)
        base, named = client.base_url, client.auth_headers | client.default_headers
        headers = httpx2.Headers()
        for name, value in named.items():  # a later one wins, however it is capitalised
            if isinstance(value, str):
                headers[name] = value
        url = base.copy_with(raw_path=base.raw_path + b"chat/completions")
        self._http = http
        # The task's own timeout bounds a call.
        self._sample = http.build_request("POST", url, headers=headers, timeout=None)
        del self._sample.headers["Content-Length"]

    async def create(self, *, extra_headers: Any = None, **body: Any) -> Any:
        """What `ChatOpenAI` calls. It checks no types and builds no objects."""
        return await self._client.post(
            "/chat/completions",
            body=body,
            options=RequestOptions(headers=extra_headers or {}, security={"bearer_auth": True}),
            cast_to=object,
            stream=bool(body.get("stream")),
            stream_cls=AsyncStream[object],
        )

    async def whole_reply(self, body: dict[str, Any]) -> Any:
        """Half the CPU of `create`, which works out the same address and headers every time."""
        like = self._sample
        request = httpx2.Request(
            "POST", like.url, headers=like.headers, json=body, extensions=like.extensions
        )
        try:
            response = await self._http.send(request)
        except httpx2.RequestError as error:
            raise APIConnectionError(request=request) from error
        if not response.is_success:
            raise self._client._make_status_error_from_response(response)
        try:
            return response.json()
        except ValueError:
            if "json" in response.headers.get("Content-Type", ""):
                raise  # it was cut on its way, so the call is tried again
            return response.text
