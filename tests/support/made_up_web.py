"""Made-up sites under .test, which a loopback server answers for as an HTTP proxy."""

from tests.support.web_server import WebServer


class MadeUpWeb(WebServer):
    """`serve` takes a whole http:// address. Give a task `env`, and its `fetch` comes here."""

    @property
    def env(self):
        # With no attempts, glibc's resolver sends no query for the made-up names.
        return {"http_proxy": self.url, "no_proxy": "127.0.0.1", "RES_OPTIONS": "attempts:0"}

    @property
    def asked(self):
        return [visit.path for visit in self.visits]

    def redirect(self, url, to):
        self.serve(url, status=302, headers={"Location": to})
