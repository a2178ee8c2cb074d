# Generated from _async/cubes.py by scripts/generate.py. Do not edit.
"""A project's cubes, and the deployments that change several together."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Unpack

from .. import _operations as op
from .. import params, types
from .._request import present, with_checkpoint
from ..errors import ConflictError, DeployFailedError, NotFoundError
from .cube import Cube
from .transport import Resource


class Cubes(Resource):
    def deploy(
        self, name: str, *, wait: bool = True, **settings: Unpack[params.CreateVersion]
    ) -> Cube:
        """Creates the cube, or makes a version of it with these settings changed.

        By default it waits until that is serving, or raises `DeployFailedError` with the cause.
        """
        cube = None
        with suppress(NotFoundError):
            cube = self.get(name)
        if cube is None:
            try:
                cube = self.create(name, **settings)
            except ConflictError as error:
                if error.code != "name_taken":
                    raise
                # Another client has made it meanwhile.
                cube = self.get(name)
            else:
                if wait:
                    cube.wait()
                return cube
        cube.deploy(wait=wait, **settings)
        return cube

    def create(self, name: str, **settings: Unpack[params.CreateVersion]) -> Cube:
        """A new cube, never a version. Returns at once, and its requests wait until it is ready."""
        request = op.CREATE_APP(body={**with_checkpoint(settings), "name": name})
        return Cube(self._transport, self._transport.call(request))

    def get(self, cube: str) -> Cube:
        """A cube by id or name."""
        return Cube(self._transport, self._transport.call(op.GET_APP(cube)))

    def list(self) -> Iterator[Cube]:
        for page in self._transport.pages(op.LIST_APPS()):
            for info in page.apps:
                yield Cube(self._transport, info)


class Deployments(Resource):
    def create(
        self, apps: Sequence[params.DeploymentApp], *, name: str | None = None, wait: bool = True
    ) -> types.Deployment:
        """Deploys all of these cubes or none, and by default waits as `wait` does."""
        body = present(apps=[with_checkpoint(app) for app in apps], name=name)
        deployment = self._transport.call(op.CREATE_DEPLOYMENT(body=body))
        return self.wait(deployment.id) if wait else deployment

    def get(self, deployment: str) -> types.Deployment:
        return self._transport.call(op.GET_DEPLOYMENT(deployment))

    def wait(self, deployment: str) -> types.Deployment:
        """Waits until it is over. Raises `DeployFailedError`, with the cause, if it was undone."""
        info = self._transport.call(op.GET_DEPLOYMENT(deployment, query={"wait": True}))
        if info.status == "failed":
            message = f"deployment {info.name or info.id} failed: {info.failure}"
            raise DeployFailedError(message, "deploy_failed")
        return info
