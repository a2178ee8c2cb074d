# Generated from _async/templates.py by scripts/generate.py. Do not edit.
"""What sandboxes are made from: templates, the uploads that their steps copy, and images."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Unpack

from .. import _operations as op
from .. import params, types
from .._cursors import PullCursor
from .._request import present
from ..errors import TemplateFailedError
from .runtime import notify
from .transport import Resource
from .upload import OnProgress, Source, upload


class Templates(Resource):
    def create(self, **fields: Unpack[params.CreateTemplate]) -> types.Template:
        """Returns at once, while the template is still being built."""
        return self._transport.call(op.CREATE_TEMPLATE(body=fields))

    def get(self, template: str) -> types.Template:
        return self._transport.call(op.GET_TEMPLATE(template))

    def wait(self, template: str) -> types.Template:
        """Waits until it is built. Raises `TemplateFailedError`, with the cause, if that fails."""
        info = self._transport.call(op.GET_TEMPLATE(template, query={"wait": True}))
        if info.status == "failed":
            error = TemplateFailedError(f"template {info.name or info.id} failed: {info.failure}")
            error.code = info.failure_code
            raise error
        return info

    def logs(self, template: str) -> str:
        """The steps of its build so far, and the end of its service's output."""
        log = self._transport.fetch(op.GET_TEMPLATE_LOGS(template))
        return log.decode(errors="replace")

    def list(self) -> Iterator[types.Template]:
        for page in self._transport.pages(op.LIST_TEMPLATES()):
            for template in page.templates:
                yield template

    def delete(self, template: str) -> None:
        self._transport.delete(op.DELETE_TEMPLATE(template))


class Uploads(Resource):
    def create(self, archive: Source, *, on_progress: OnProgress | None = None) -> types.Uploaded:
        """Sends a tar archive, whose `digest` a `copy` step can name."""
        return upload(self._transport, op.CREATE_UPLOAD(body=b""), archive, on_progress)

    def get(self, digest: str) -> types.Uploaded:
        return self._transport.call(op.GET_UPLOAD(digest))


class Images(Resource):
    def pull(
        self,
        image: str,
        *,
        image_pull_secret: str | None = None,
        on_progress: Callable[[types.Progress], object] | None = None,
    ) -> types.Image:
        cursor = PullCursor(present(image=image, image_pull_secret=image_pull_secret))
        with closing(self._transport.follow(cursor)) as steps:
            for progress in steps:
                notify(on_progress, progress)
        return cursor.image

    def import_archive(
        self, name: str, archive: Source, *, on_progress: OnProgress | None = None
    ) -> types.Image:
        """Imports an OCI archive, or the output of `docker save`."""
        request = op.IMPORT_IMAGE(query={"name": name}, body=b"")
        return upload(self._transport, request, archive, on_progress)

    def get(self, name: str) -> types.Image:
        return self._transport.call(op.GET_IMAGE(name))

    def list(self) -> Iterator[types.Image]:
        for page in self._transport.pages(op.LIST_IMAGES()):
            for image in page.images:
                yield image

    def delete(self, name: str) -> None:
        self._transport.delete(op.DELETE_IMAGE(name))
