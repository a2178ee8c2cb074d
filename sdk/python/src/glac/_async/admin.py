"""Calls that need the operator's key."""

import builtins
from collections.abc import AsyncIterator
from datetime import date
from typing import Unpack

from .. import _operations as op
from .. import params, types
from .._request import present
from .transport import AsyncResource


class AsyncPlans(AsyncResource):
    async def create(self, name: str, **limits: Unpack[params.PlanOptions]) -> types.Plan:
        return await self._transport.call(op.CREATE_PLAN(body={**limits, "name": name}))

    async def get(self, name: str) -> types.Plan:
        return await self._transport.call(op.GET_PLAN(name))

    async def list(self) -> AsyncIterator[types.Plan]:
        async for page in self._transport.pages(op.LIST_PLANS()):
            for plan in page.plans:
                yield plan

    async def update(self, name: str, **changes: Unpack[params.UpdatePlan]) -> types.Plan:
        return await self._transport.call(op.UPDATE_PLAN(name, body=changes))

    async def delete(self, name: str) -> None:
        await self._transport.delete(op.DELETE_PLAN(name))


class AsyncAccounts(AsyncResource):
    async def create(self, name: str, *, plan: str | None = None) -> types.Account:
        return await self._transport.call(op.CREATE_ACCOUNT(body=present(name=name, plan=plan)))

    async def get(self, name: str) -> types.Account:
        return await self._transport.call(op.GET_ACCOUNT(name))

    async def list(self) -> AsyncIterator[types.Account]:
        async for page in self._transport.pages(op.LIST_ACCOUNTS()):
            for account in page.accounts:
                yield account

    async def update(self, name: str, **changes: Unpack[params.UpdateAccount]) -> types.Account:
        return await self._transport.call(op.UPDATE_ACCOUNT(name, body=changes))

    async def delete(self, name: str) -> None:
        await self._transport.delete(op.DELETE_ACCOUNT(name))


class AsyncProjects(AsyncResource):
    async def create(self, name: str, *, account: str | None = None) -> types.Project:
        body = present(name=name, account=account)
        return await self._transport.call(op.CREATE_PROJECT(body=body))

    async def get(self, project: str) -> types.Project:
        return await self._transport.call(op.GET_PROJECT(project))

    async def list(self) -> AsyncIterator[types.Project]:
        async for page in self._transport.pages(op.LIST_PROJECTS()):
            for project in page.projects:
                yield project

    async def update(self, project: str, **changes: Unpack[params.UpdateProject]) -> types.Project:
        return await self._transport.call(op.UPDATE_PROJECT(project, body=changes))

    async def usage(
        self,
        project: str,
        *,
        start: date | str | None = None,
        end: date | str | None = None,
        group_by: str | None = None,
    ) -> builtins.list[types.Usage]:
        """As `usage` on the client, for any project."""
        query = {"from": start, "to": end, "group_by": group_by}
        return (await self._transport.call(op.GET_PROJECT_USAGE(project, query=query))).usage

    async def delete(self, project: str) -> None:
        await self._transport.delete(op.DELETE_PROJECT(project))


class AsyncKeys(AsyncResource):
    async def create(self, project: str, *, name: str | None = None) -> types.ApiKey:
        """Makes a key. Its `key` is in this answer alone."""
        # A second answer would not have it, so a broken call is not repeated.
        request = op.CREATE_KEY(project, body=present(name=name), repeatable=False)
        return await self._transport.call(request)

    async def list(self, project: str) -> AsyncIterator[types.ApiKey]:
        async for page in self._transport.pages(op.LIST_KEYS(project)):
            for key in page.keys:
                yield key

    async def delete(self, project: str, key: str) -> None:
        """Revokes a key, by its id or name, and the tokens that it has made."""
        await self._transport.delete(op.REVOKE_KEY(project, key))


class AsyncHosts(AsyncResource):
    async def list(self) -> AsyncIterator[types.Host]:
        async for page in self._transport.pages(op.LIST_HOSTS()):
            for host in page.hosts:
                yield host

    async def get(self, name: str) -> types.Host:
        return await self._transport.call(op.GET_HOST(name))

    async def drain(self, name: str) -> types.Host:
        """Moves its sandboxes away, with their processes. The answer's `sandboxes` have stayed."""
        return await self._transport.call(op.DRAIN_HOST(name, repeatable=True))

    async def readmit(self, name: str) -> types.Host:
        """Lets a lost or drained host back in."""
        return await self._transport.call(op.READMIT_HOST(name, repeatable=True))

    async def remove(self, name: str) -> None:
        """Forgets a lost or stopped host."""
        await self._transport.delete(op.REMOVE_HOST(name))
