"""The routes: each checks a request's shape, and calls the session."""

import io
import mimetypes
from typing import Any

from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from featstore import AudioError, UsageError, printable
from heads.reviewing.guards import guard
from heads.reviewing.session import Given, Json, Query, Session

MOST_BODY_BYTES, MOST_ANSWERS_AT_ONCE = 1 << 20, 10


def make_app(session: Session, secret: str, ticket: str) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which browsers will not run
    app = Flask(__name__, static_folder="page", static_url_path=f"/{secret}/page")
    app.config["MAX_CONTENT_LENGTH"] = MOST_BODY_BYTES
    guard(app, secret, ticket)

    def listed(row: int) -> int:
        return row if session.lists(row) else abort(404, f"The store has no segment {row}.")

    @app.get(f"/{secret}/")
    def index() -> Response:
        return app.send_static_file("index.html")

    @app.get(f"/{secret}/picture/<int:row>")
    def picture(row: int) -> Response:
        return Response(session.media.picture(listed(row)), mimetype="image/jpeg")

    @app.get(f"/{secret}/sound/<int:row>")
    def sound(row: int) -> Response:
        return send_file(io.BytesIO(session.media.sound(listed(row))), "audio/wav")  # with ranges, which Safari needs

    @app.post(f"/{secret}/api/start")
    def start() -> Json:
        request.get_json()
        return session.setup()

    @app.post(f"/{secret}/api/page")
    def page() -> Json:
        return session.page(_query(request.json))

    @app.post(f"/{secret}/api/figures")
    def figures() -> Json:
        return session.figures(_query(request.json))

    @app.post(f"/{secret}/api/answer")
    def answer() -> Json:
        if len(items := _field(request.json, "answers", list)) > MOST_ANSWERS_AT_ONCE:
            abort(400, f"Give at most {MOST_ANSWERS_AT_ONCE} answers at once.")
        given = [
            Given(
                _field(item, "label", str), _field(item, "present", bool), _field(item, "replace", bool, default=True)
            )
            for item in items
        ]
        return session.answer(listed(_field(request.json, "row", int)), given)

    @app.post(f"/{secret}/api/undo")
    def undo() -> Json:
        return session.undo(_field(request.json, "step", int))

    @app.errorhandler(UsageError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> tuple[Json, int]:
        status = 404 if isinstance(error, AudioError) else 409
        return {"error": "\n".join(map(printable, str(error).splitlines()))}, status

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Json, int]:
        return {"error": error.description}, error.code or 500

    return app


def _field(body: Any, name: str, *kinds: type, default: Any = None) -> Any:
    if not isinstance(body, dict) or type(value := body.get(name, default)) not in kinds:
        abort(400, f"The request needs '{name}', of type {kinds[0].__name__}.")
    return value


def _query(body: Any) -> Query:
    skipped = _field(body, "skipped", list, default=[])
    if any(type(row) is not int or not 0 <= row < 1 << 62 for row in skipped):
        abort(400, "'skipped' must list rows of the store.")
    return Query(
        _field(body, "mode", str),
        _field(body, "label", str, type(None)) or None,
        set(skipped),
        _field(body, "threshold", float, int, default=0.5),
        max(0, _field(body, "offset", int, default=0)),
    )
