"""What the pages can ask for."""

import threading
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, render_template, request, send_from_directory
from werkzeug.exceptions import HTTPException

from ulda_jax._base.errors import UldaError
from ulda_jax.app import changes, explaining, notices, results
from ulda_jax.app.access import Access
from ulda_jax.app.guards import guard
from ulda_jax.app.mapping import Mapper
from ulda_jax.app.review import review
from ulda_jax.app.scoring import Scorer
from ulda_jax.app.searches import Searches
from ulda_jax.app.session import NotReadyError, Session
from ulda_jax.images.decoding import Entry
from ulda_jax.labelling import page
from ulda_jax.labelling.previews import preview, shown_as
from ulda_jax.labels.table_file import UnsavedError

_STATIC = Path(__file__).with_name("static")
_SIDES = {"small": 256, "large": 1400, "full": 16_384}  # browsers show none much larger
_FIRST_ROUND, _LATER_ROUNDS = 30, 10
_WIDE_CHOICE = 600  # embedded images
_MOST_AUDITED = 2000  # in one draw
_MOST_REQUEST_BYTES = 2**26
_CACHED = {"Cache-Control": "private, max-age=86400"}


def create_app(session: Session, access: Access, proxy: str) -> Flask:
    app = Flask(__name__, static_folder=None, template_folder=_STATIC)
    app.config["MAX_CONTENT_LENGTH"] = _MOST_REQUEST_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]
    nonce = guard(app, access, proxy)
    for routes in (
        _files(session, nonce),
        _labels(session, access),
        _looking(session),
        _results(session),
    ):
        app.register_blueprint(routes, url_prefix=f"/{access.home}/{access.token}")

    @app.errorhandler(UldaError)
    @app.errorhandler(OSError)
    @app.errorhandler(HTTPException)
    def explain(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return Response(error.description, error.code, mimetype="text/plain")
        # A page drops a change that gets 400, and tries any other again.
        passing = isinstance(error, NotReadyError | UnsavedError | OSError)
        text = str(error).encode(errors="replace")
        return Response(text, 503 if passing else 400, mimetype="text/plain")

    return app


def _sent(name: str, kind: Any, default: Any = None) -> Any:
    """A field of the request's JSON. Lists are of paths."""
    body = request.get_json()
    value = body.get(name) if isinstance(body, dict) else None
    value = default if value is None else value
    paths = value if isinstance(value, list) else []
    if not isinstance(value, kind) or not all(isinstance(path, str) for path in paths):
        abort(400, f"The request lacks a proper {name}.")
    return value


def _image(session: Session, path: str) -> Entry:
    return session.project.labels.names.entries.get(path) or abort(404, "That is not an image.")


def _files(session: Session, nonce: str) -> Blueprint:
    routes = Blueprint("files", __name__)

    @routes.get("/", strict_slashes=False)
    def index() -> Response | str:
        if not request.path.endswith("/"):  # Flask's own redirect would drop a proxy's prefix
            return Response(None, 308, {"Location": f"{request.path.rpartition('/')[2]}/"})
        return render_template("index.html", nonce=nonce)

    @routes.get("/<any(static, shared):home>/<name>")
    def static(home: str, name: str) -> Response:
        # Windows may have .js down as plain text, which a browser refuses to run.
        kind = "text/javascript" if name.endswith(".js") else None
        folder = _STATIC if home == "static" else page.STATIC
        return send_from_directory(folder, name, mimetype=kind)

    @routes.get("/image")
    def image() -> Response:
        entry = _image(session, request.args.get("path", ""))
        side = _SIDES.get(request.args.get("size", "large")) or abort(404, "That is not a size.")
        content, kind = preview(entry.content, side, shown_as(session.project.features.model))
        return Response(content, mimetype=kind, headers=_CACHED)

    return routes


def _labels(session: Session, access: Access) -> Blueprint:
    routes, changing = Blueprint("labels", __name__), threading.Lock()

    @routes.get("/state")
    def state() -> dict[str, Any]:
        found = session.state(request.args.get("start", ""), request.args.get("version", -1, int))
        news = [notice for notice in found.get("notices", []) if not access.is_done(notice["id"])]
        return found | {"notices": news, "renewal": {"secret": access.secret, "port": access.port}}

    @routes.post("/change")
    def change() -> dict[str, Any]:
        project, name, notice = session.project, _sent("id", str, ""), _sent("dismiss", str, "")
        with changing:
            if not (name and access.is_done(name)):
                changes.apply(project.labels, request.get_json())
                if _sent("remedy", bool, False):
                    notices.remedy(project, notice)
                if notice:
                    access.mark_done(notice, lasting=True)
                # A browser may hold further copies of a change that had to wait.
                access.mark_done(name, lasting=_sent("late", bool, False))
        return session.rows()

    @routes.post("/suggestions")
    def suggestions() -> list[str]:
        project = session.project
        waiting = [p for p in _sent("waiting", list, []) if p in project.labels.names.entries]
        count = max(_FIRST_ROUND - len(project.answers().entries) - len(waiting), _LATER_ROUNDS)
        if project.features.remaining and len(project.features.embedded().entries) < _WIDE_CHOICE:
            count = _LATER_ROUNDS  # the rest are better chosen once there are more to choose from
        return project.suggest(count, exclude=waiting)

    @routes.post("/audit")
    def draw() -> dict[str, Any]:
        if not 1 <= (size := _sent("size", int)) <= _MOST_AUDITED:
            raise UldaError(f"Draw 1 to {_MOST_AUDITED:,} images at a time.")
        results.extend_audit(session.project, size)
        return session.rows()

    return routes


def _looking(session: Session) -> Blueprint:
    routes = Blueprint("looking", __name__)
    scorer, searches, mapper = Scorer(), Searches(), Mapper()

    @routes.post("/review")
    def lists() -> dict[str, Any]:
        wanted = _sent("list", str, ""), _sent("surest", bool, True)
        pages = _sent("passed", list, []), _sent("held", list, [])
        return review(session.project, scorer, searches, *wanted, *pages)

    @routes.post("/nearest")
    def nearest() -> list[str]:
        return explaining.nearest_labelled(
            session.project, _image(session, _sent("path", str)).name
        )

    @routes.get("/heat")
    def heat() -> Response:
        entry, label = _image(session, request.args.get("path", "")), request.args.get("of", "")
        content = explaining.heat_picture(session.project, entry, label)
        return Response(content, mimetype="image/jpeg", headers=_CACHED)

    @routes.post("/map")
    def folder_map() -> dict[str, Any]:
        return mapper(session.project, scorer, _sent("by", str, ""), _sent("known", str, ""))

    @routes.post("/selection")
    def selection() -> dict[str, str]:
        return {"list": searches.select(_sent("paths", list))}

    return routes


def _results(session: Session) -> Blueprint:
    routes = Blueprint("results", __name__)

    @routes.get("/report")
    def report() -> dict[str, Any]:
        return results.report(session.project)

    @routes.post("/report.html")
    def report_page() -> Response:
        return Response(results.report_file(session.project), mimetype="application/octet-stream")

    @routes.post("/predictions.csv")
    def predictions() -> Response:
        content = results.predictions_file(session.project, _sent("unknown", bool, False))
        return Response(content, mimetype="text/csv")

    @routes.post("/classifier.ulda")
    def classifier() -> Response:
        content = results.classifier_file(session.project)
        return Response(content, mimetype="application/octet-stream")

    @routes.post("/sort")
    def sort() -> dict[str, Any]:
        options = _sent("copy", bool, False), _sent("unknown", bool, False)
        return results.sort_images(session.project, session.table, _sent("folder", str), *options)

    return routes
