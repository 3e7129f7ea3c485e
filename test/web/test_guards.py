import shutil
import stat

from harness import MQCTL, TOPIC
from served import WebTest


class Guards(WebTest):
    def setUp(self):
        super().setUp()
        self.create()

    def status(self, method, path, body=None, **headers):
        return self.request(method, path, body, **headers)[0].status

    def test_every_request_needs_the_token(self):
        self.serve()
        for path in ("/", "/app.js", "/metrics", "/api/topics"):
            self.assertEqual(self.status("GET", path), 401)
            self.assertEqual(self.status("GET", f"/{self.token[:-1]}{path}"), 401)
            self.assertEqual(self.status("GET", path, Authorization=f"Bearer {self.token}0"), 401)
            self.assertEqual(self.status("GET", f"/{self.token}{path}"), 200)
            self.assertEqual(self.status("GET", path, Authorization=f"Bearer {self.token}"), 200)
        self.assertEqual(self.request("GET", f"/{self.token}")[0].getheader("Location"), f"{self.token}/")
        first = self.token
        self.serve()
        self.assertRegex(self.token, "^[0-9a-f]{32}$")
        self.assertNotEqual(self.token, first)

    def test_another_host_or_origin_is_refused(self):
        self.serve()
        path = f"/{self.token}/api/topics"
        for host in ("example.com", "localhost.example.com:80", "127.0.0.1.example.com"):
            self.assertEqual(self.status("GET", path, Host=host), 403)
        self.assertEqual(self.status("GET", path, Host="localhost:9000", Origin="http://localhost:9000"), 200)
        for origin in ("http://example.com", "http://127.0.0.1:1", "null"):
            self.assertEqual(self.status("POST", f"/{self.token}/api/topic/create?topic=x", Origin=origin), 403)
        self.serve("--allow-remote")
        self.assertEqual(self.status("GET", f"/{self.token}/", Host="example.com"), 200)

    def test_a_body_must_be_json_and_not_too_large(self):
        self.serve()
        path = f"/{self.token}/api/topic/send?topic={TOPIC}"
        self.assertEqual(self.status("POST", path, b'{"value": "x"}', Content_Type="text/plain"), 415)
        self.assertEqual(self.status("POST", path, b'{"value"', Content_Type="application/json"), 400)
        self.assertEqual(self.status("POST", path, Content_Length=str(10**12)), 413)
        self.assertEqual(self.status("DELETE", path), 405)
        self.assertEqual(self.consume(), b"")

    def test_the_policy_allows_only_the_servers_own_files(self):
        self.serve()
        policy = self.request("GET", f"/{self.token}/")[0].getheader("Content-Security-Policy")
        self.assertRegex(policy, "^default-src 'none'; script-src 'self';")
        self.assertNotIn("unsafe", policy)

    def test_read_only_refuses_changes(self):
        self.serve("--read-only")
        self.assertIn("--read-only", self.post("topic/delete", {"confirm": True}, 403, topic=TOPIC)["error"])
        self.assertEqual(self.get("topics")["total"], 1)

    def test_a_token_file_is_private_and_lasts_and_may_come_from_an_editor(self):
        path = self.scratch / "token"
        self.serve("--token-file", str(path))
        first = self.token
        self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o600)
        path.write_bytes(b"\xef\xbb\xbf" + first.encode() + b" \r\n\r\n")
        self.serve("--token-file", str(path))
        self.assertEqual(self.token, first)
        for text in (b"", b"short\n", first.encode("utf-16")):
            path.write_bytes(text)
            self.fails(1, "must hold just a token", "web", "--listen", "127.0.0.1:0", "--token-file", str(path))

    def test_a_bad_start_names_its_cause(self):
        self.fails(2, "--allow-remote", "web", "--listen", "0.0.0.0:0")
        self.fails(2, "HOST:PORT", "web", "--listen", "8080")
        self.serve()
        self.fails(1, "in use", "web", "--listen", self.authority)
        alone = shutil.copy(MQCTL, self.scratch)
        self.assertIn(b"libmicrohttpd", self.run_program(alone, "web", self.store, status=1).stderr)
        self.store = self.scratch / "missing"
        self.fails(1, "missing", "web", "--listen", "127.0.0.1:0")
