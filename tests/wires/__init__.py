"""Each provider's wire format, for the server in `provider.py`. A module here has:

- `history(body)` and `tools(body)`: the request as Chat Completions would have it
- `problem(request)`: why the provider would refuse it, beyond what all of them refuse
- `whole(reply)` and `stream(reply)`: a reply as JSON, and as the frames of a stream of `STREAM`
- `error(refusal)` and `error_frame(refusal)`: an error as a body, and inside a stream
"""
