"""What the pages can ask for."""

from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, render_template, request, send_from_directory
from werkzeug.exceptions import HTTPException

from ulda_jax._base.errors import UldaError, UnsavedError
from ulda_jax.app import commands, explaining, results
from ulda_jax.app.guards import guard
from ulda_jax.app.mapping import Mapper
from ulda_jax.app.review import review
from ulda_jax.app.searches import Searches
from ulda_jax.app.session import NotReadyError, Session
from ulda_jax.images.boxes import Region
from ulda_jax.images.decoding import Entry
from ulda_jax.labelling import page
from ulda_jax.labelling.previews import preview, preview_within, shown_as

_STATIC = Path(__file__).with_name("static")
_SIDES = {"small": 256, "large": 1400, "full": 16_384}  # browsers show none much larger
_SIDES_WITHIN = {"within": 900, "small within": 200}  # of the image around a region
_FIRST_ROUND, _LATER_ROUNDS = 30, 10
_WIDE_CHOICE = 600  # embedded images
_MOST_AUDITED = 2000  # in one draw
_MOST_REQUEST_BYTES = 2**22  # parsed, JSON can take 30 times its size
_CACHED = {"Cache-Control": "private, max-age=86400"}


def create_app(session: Session, token: str, proxy: str) -> Flask:
    app = Flask(__name__, static_folder=None, template_folder=_STATIC)
    app.config["MAX_CONTENT_LENGTH"] = _MOST_REQUEST_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]
    nonce, searches = guard(app, token, proxy), Searches()
    for routes in (
        _files(session, nonce),
        _labels(session, searches),
        _looking(session, searches),
        _results(session),
    ):
        app.register_blueprint(routes, url_prefix=f"/{token}")

    @app.errorhandler(UldaError)
    @app.errorhandler(OSError)
    @app.errorhandler(RecursionError)
    @app.errorhandler(HTTPException)
    def explain(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return Response(error.description, error.code, mimetype="text/plain")
        # A page drops a command that gets 400, and tries any other again.
        passing = isinstance(error, NotReadyError | UnsavedError | OSError)
        text = str(error).encode(errors="replace")
        return Response(text, 503 if passing else 400, mimetype="text/plain")

    return app


def _sent(name: str, kind: Any, default: Any = None, of: type = str) -> Any:
    """A field of the request's JSON. Lists are of paths, unless they are `of` something else."""
    body = request.get_json()
    value = body.get(name) if isinstance(body, dict) else None
    value = default if value is None else value
    items = value if isinstance(value, list) else []
    if not isinstance(value, kind) or not all(isinstance(item, of) for item in items):
        abort(400, f"The request lacks a proper {name}.")
    return value


def _image(session: Session, path: str) -> Entry:
    """The picture that the page means, which may have been renamed since."""
    name = session.project.find(path, request.args.get("picture", ""))
    entry = session.project.record.locator.images.by_name.get(name or "")
    return entry or abort(404, "That is not an image.")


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
        size, how = request.args.get("size", "large"), shown_as(session.project.features.model)
        if size in _SIDES_WITHIN and isinstance(entry.content, Region):
            content, kind = preview_within(entry.content, _SIDES_WITHIN[size], how)
        else:
            side = _SIDES.get(size) or abort(404, "That is not a size.")
            content, kind = preview(entry.content, side, how)
        return Response(content, mimetype=kind, headers=_CACHED)

    return routes


def _labels(session: Session, searches: Searches) -> Blueprint:
    routes = Blueprint("labels", __name__)

    def table() -> dict[str, Any]:
        known = request.args.get("revision", 0, int)
        return {"table": session.page_table.since(session.project, known)}

    def pictures(paths: list[str]) -> dict[str, Any]:
        locator = session.project.record.locator
        there = [path for path in paths if path in locator.images.by_name]
        return {"paths": there, "pictures": dict(zip(there, locator.digests(there), strict=True))}

    @routes.get("/state")
    def state() -> dict[str, Any]:
        return session.state(request.args.get("revision", 0, int))

    @routes.post("/command")
    def command() -> dict[str, Any]:
        project = session.project
        commands.run(project, request.get_json(), lambda name: searches.selected(project, name))
        return table()

    @routes.post("/dismiss")
    def dismiss() -> dict[str, Any]:
        session.dismissed.add(_sent("id", str)[:16])
        return {}

    @routes.post("/pictures")
    def pictures_now() -> dict[str, Any]:
        return pictures(_sent("paths", list))

    @routes.post("/suggestions")
    def suggestions() -> dict[str, Any]:
        project = session.project
        waiting = pictures(_sent("waiting", list, []))["paths"]
        asked = len(project.record.standing.rows) + len(waiting)
        count = max(_FIRST_ROUND - asked, _LATER_ROUNDS)
        if project.features.remaining and len(project.features.embedded().entries) < _WIDE_CHOICE:
            count = _LATER_ROUNDS  # the rest are better chosen once there are more to choose from
        return pictures(project.suggest(count, exclude=waiting))

    @routes.post("/audit")
    def draw() -> dict[str, Any]:
        if not 1 <= (size := _sent("size", int)) <= _MOST_AUDITED:
            raise UldaError(f"Draw 1 to {_MOST_AUDITED:,} images at a time.")
        if not session.project.audit(size):
            raise UldaError("You have answered for every image already.")
        return table()

    return routes


def _looking(session: Session, searches: Searches) -> Blueprint:
    routes, mapper = Blueprint("looking", __name__), Mapper()

    @routes.post("/review")
    def lists() -> dict[str, Any]:
        wanted = _sent("list", str, ""), _sent("surest", bool, True)
        passed, held = _sent("passed", list, []), _sent("held", list, [])
        return review(session.project, searches, *wanted, passed, held)

    @routes.post("/nearest")
    def nearest() -> list[str]:
        entry = _image(session, _sent("path", str))
        return explaining.nearest_labelled(session.project, entry.name)

    @routes.get("/heat")
    def heat() -> Response:
        entry, label = _image(session, request.args.get("path", "")), request.args.get("of", "")
        content = explaining.heat_picture(session.project, entry, label)
        return Response(content, mimetype="image/jpeg", headers=_CACHED)

    @routes.post("/map")
    def folder_map() -> dict[str, Any]:
        return mapper(session.project, _sent("by", str, ""), _sent("known", str, ""))

    @routes.post("/selection")
    def selection() -> dict[str, str]:
        paths = mapper.paths(session.project, _sent("layout", str), _sent("rows", list, of=int))
        return {"list": searches.select(session.project, paths)}

    return routes


def _results(session: Session) -> Blueprint:
    routes = Blueprint("results", __name__)

    @routes.get("/report")
    def report() -> dict[str, Any]:
        results.whole(session.project.snapshot())
        return session.project.report()

    @routes.get("/groups")
    def groups() -> list[str]:
        return sorted(set(session.project.groups.values()))

    @routes.post(f"/<any{results.FILES}:name>")
    def file(name: str) -> Response:
        options = _sent("unknown", bool, False), _sent("contrast", list, [])
        content = results.file(session.project, name, *options)
        return Response(content, mimetype="application/octet-stream")

    @routes.post("/sort")
    def sort() -> dict[str, Any]:
        options = _sent("copy", bool, False), _sent("unknown", bool, False)
        return results.sort_images(session.project, session.table, _sent("folder", str), *options)

    return routes
