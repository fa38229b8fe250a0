"""Keeping other sites, and other users of the machine, away from the audio and the answers."""

import re
import secrets

from flask import Flask, Response, abort, request

OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, as an SSH tunnel may change it
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guard(app: Flask, secret: str, ticket: str) -> None:
    """Every path must begin with `secret`, except that the path `ticket` leads to the page, once.

    A cookie would be sent to every port of the machine. The ticket is for opening a browser, whose command line
    other users can read.
    """
    tickets = {f"/{ticket}": f"/{secret}/"}

    @app.before_request
    def check() -> Response | None:
        host, site = request.headers.get("Host", ""), request.headers.get("Sec-Fetch-Site", "none")
        if not OWN_HOST.fullmatch(host):  # as when another site points its own name at 127.0.0.1
            abort(403, "This server answers only to 127.0.0.1 and localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}" or site not in ("same-origin", "none"):
            abort(403, "Requests from other pages are refused. Paste the address into the browser's address bar.")
        if page := tickets.pop(request.path, None):
            return Response(status=303, headers={"Location": page})
        if not secrets.compare_digest(request.path.split("/")[1].encode(), secret.encode()):
            abort(403, "Open the whole address that `heads review` printed. It changes with each run.")
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response
