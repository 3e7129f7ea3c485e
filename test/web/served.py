"""A store with mqctl web beside it, and ways to call its API."""

from __future__ import annotations

import json
from http.client import HTTPConnection, HTTPResponse
from typing import Any
from urllib.parse import urlencode, urlsplit

from harness import BUILD, MQCTL, PATIENCE_S, Running, StoreTest


class WebTest(StoreTest):
    def start_host(self, *args: str) -> Running:
        """Runs the shop that host.c describes."""
        host = Running([str(BUILD / "test" / "web-host"), str(self.store), *args])
        self.addCleanup(host.close)
        self.assertEqual(host.read_line(), b"ready\n")
        return host

    def make_stopped_shop(self) -> None:
        self.assertEqual(self.start_host().finish()[0], 0)

    def serve(self, *args: str) -> Running:
        server = Running([MQCTL, "web", str(self.store), "--listen", "127.0.0.1:0", *args])
        self.addCleanup(self.stop, server)
        self.address = server.read_line().decode().strip()
        parts = urlsplit(self.address)
        self.authority, self.token = parts.netloc, parts.path.strip("/")
        return server

    def stop(self, server: Running) -> None:
        """A sanitizer's report would change the status."""
        if server.process.poll() is None:
            server.process.terminate()
            status, _, errors = server.finish()
            self.assertEqual(status, 0, errors)
        server.close()

    def request(
        self, method: str, path: str, body: bytes | None = None, **headers: str
    ) -> tuple[HTTPResponse, bytes]:
        connection = HTTPConnection(self.authority, timeout=PATIENCE_S)
        try:
            connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
            response = connection.getresponse()
            return response, response.read()
        finally:
            connection.close()

    def call(self, path: str, body: dict[str, Any] | None, status: int, query: dict[str, Any]) -> Any:
        response, data = self.request(
            "GET" if body is None else "POST",
            f"/{self.token}/api/{path}?{urlencode(query)}",
            None if body is None else json.dumps(body).encode(),
            Content_Type="application/json",
        )
        self.assertEqual(response.status, status, data)
        return json.loads(data)

    def get(self, path: str, status: int = 200, **query: Any) -> Any:
        return self.call(path, None, status, query)

    def post(self, path: str, body: dict[str, Any] | None = None, status: int = 200, **query: Any) -> Any:
        return self.call(path, body or {}, status, query)
