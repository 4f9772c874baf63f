"""The server stops reading a request whose head has no end."""

import socket

import httpx
import pytest
from desk import desk
from serving import TOKENS, served

POST = b"POST /runs HTTP/1.1\r\nHost: localhost\r\n"


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        pytest.param(POST + b"X-Long: ", b"a" * 1_000, id="one header"),
        pytest.param(POST, b"X-Many: " + b"a" * 990 + b"\r\n", id="many headers"),
        pytest.param(b"GET /", b"a" * 1_000, id="the address"),
        pytest.param(
            POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\nX-Long: ", b"a" * 1_000, id="a trailer"
        ),
    ],
)
def test_endless_headers_are_refused_before_they_are_read(tmp_path, start, filler):
    with served(desk({}, store=tmp_path / "runs.sqlite")[0], tokens=TOKENS) as server:
        url = httpx.URL(server.url)
        with socket.create_connection((url.host, url.port), timeout=30) as connection:
            connection.sendall(start)
            with pytest.raises(ConnectionError):
                for _ in range(30):  # megabytes, which is more than the sockets' buffers hold
                    connection.sendall(filler * 1_000)
        roomy = server.acting_as("ada").http.get("/runs", headers={"Cookie": "a" * 60_000})
        assert roomy.status_code == 200
