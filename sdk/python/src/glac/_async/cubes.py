"""A project's cubes, and the deployments that change several together."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Unpack

from .. import _operations as op
from .. import params, types
from .._request import present, with_checkpoint
from ..errors import ConflictError, DeployFailedError, NotFoundError
from .cube import AsyncCube
from .transport import AsyncResource


class AsyncCubes(AsyncResource):
    async def deploy(
        self, name: str, *, wait: bool = True, **settings: Unpack[params.CreateVersion]
    ) -> AsyncCube:
        """Creates the cube, or makes a version of it with these settings changed.

        By default it waits until that is serving, or raises `DeployFailedError` with the cause.
        """
        cube = None
        with suppress(NotFoundError):
            cube = await self.get(name)
        if cube is None:
            try:
                cube = await self.create(name, **settings)
            except ConflictError as error:
                if error.code != "name_taken":
                    raise
                # Another client has made it meanwhile.
                cube = await self.get(name)
            else:
                if wait:
                    await cube.wait()
                return cube
        await cube.deploy(wait=wait, **settings)
        return cube

    async def create(self, name: str, **settings: Unpack[params.CreateVersion]) -> AsyncCube:
        """A new cube, never a version. Returns at once, and its requests wait until it is ready."""
        request = op.CREATE_APP(body={**with_checkpoint(settings), "name": name})
        return AsyncCube(self._transport, await self._transport.call(request))

    async def get(self, cube: str) -> AsyncCube:
        """A cube by id or name."""
        return AsyncCube(self._transport, await self._transport.call(op.GET_APP(cube)))

    async def list(self) -> AsyncIterator[AsyncCube]:
        async for page in self._transport.pages(op.LIST_APPS()):
            for info in page.apps:
                yield AsyncCube(self._transport, info)


class AsyncDeployments(AsyncResource):
    async def create(
        self, apps: Sequence[params.DeploymentApp], *, name: str | None = None, wait: bool = True
    ) -> types.Deployment:
        """Deploys all of these cubes or none, and by default waits as `wait` does."""
        body = present(apps=[with_checkpoint(app) for app in apps], name=name)
        deployment = await self._transport.call(op.CREATE_DEPLOYMENT(body=body))
        return await self.wait(deployment.id) if wait else deployment

    async def get(self, deployment: str) -> types.Deployment:
        return await self._transport.call(op.GET_DEPLOYMENT(deployment))

    async def wait(self, deployment: str) -> types.Deployment:
        """Waits until it is over. Raises `DeployFailedError`, with the cause, if it was undone."""
        info = await self._transport.call(op.GET_DEPLOYMENT(deployment, query={"wait": True}))
        if info.status == "failed":
            message = f"deployment {info.name or info.id} failed: {info.failure}"
            raise DeployFailedError(message, "deploy_failed")
        return info
