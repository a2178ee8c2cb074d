# Generated from _async/admin.py by scripts/generate.py. Do not edit.
"""Calls that need the operator's key."""

import builtins
from collections.abc import Iterator
from datetime import date
from typing import Unpack

from .. import _operations as op
from .. import params, types
from .._request import present
from .transport import Resource


class Plans(Resource):
    def create(self, name: str, **limits: Unpack[params.PlanOptions]) -> types.Plan:
        return self._transport.call(op.CREATE_PLAN(body={**limits, "name": name}))

    def get(self, name: str) -> types.Plan:
        return self._transport.call(op.GET_PLAN(name))

    def list(self) -> Iterator[types.Plan]:
        for page in self._transport.pages(op.LIST_PLANS()):
            for plan in page.plans:
                yield plan

    def update(self, name: str, **changes: Unpack[params.UpdatePlan]) -> types.Plan:
        return self._transport.call(op.UPDATE_PLAN(name, body=changes))

    def delete(self, name: str) -> None:
        self._transport.delete(op.DELETE_PLAN(name))


class Accounts(Resource):
    def create(self, name: str, *, plan: str | None = None) -> types.Account:
        return self._transport.call(op.CREATE_ACCOUNT(body=present(name=name, plan=plan)))

    def get(self, name: str) -> types.Account:
        return self._transport.call(op.GET_ACCOUNT(name))

    def list(self) -> Iterator[types.Account]:
        for page in self._transport.pages(op.LIST_ACCOUNTS()):
            for account in page.accounts:
                yield account

    def update(self, name: str, **changes: Unpack[params.UpdateAccount]) -> types.Account:
        return self._transport.call(op.UPDATE_ACCOUNT(name, body=changes))

    def delete(self, name: str) -> None:
        self._transport.delete(op.DELETE_ACCOUNT(name))


class Projects(Resource):
    def create(self, name: str, *, account: str | None = None) -> types.Project:
        body = present(name=name, account=account)
        return self._transport.call(op.CREATE_PROJECT(body=body))

    def get(self, project: str) -> types.Project:
        return self._transport.call(op.GET_PROJECT(project))

    def list(self) -> Iterator[types.Project]:
        for page in self._transport.pages(op.LIST_PROJECTS()):
            for project in page.projects:
                yield project

    def update(self, project: str, **changes: Unpack[params.UpdateProject]) -> types.Project:
        return self._transport.call(op.UPDATE_PROJECT(project, body=changes))

    def usage(
        self,
        project: str,
        *,
        start: date | str | None = None,
        end: date | str | None = None,
        group_by: str | None = None,
    ) -> builtins.list[types.Usage]:
        """As `usage` on the client, for any project."""
        query = {"from": start, "to": end, "group_by": group_by}
        return (self._transport.call(op.GET_PROJECT_USAGE(project, query=query))).usage

    def delete(self, project: str) -> None:
        self._transport.delete(op.DELETE_PROJECT(project))


class Keys(Resource):
    def create(self, project: str, *, name: str | None = None) -> types.ApiKey:
        """Makes a key. Its `key` is in this answer alone."""
        # A second answer would not have it, so a broken call is not repeated.
        request = op.CREATE_KEY(project, body=present(name=name), repeatable=False)
        return self._transport.call(request)

    def list(self, project: str) -> Iterator[types.ApiKey]:
        for page in self._transport.pages(op.LIST_KEYS(project)):
            for key in page.keys:
                yield key

    def delete(self, project: str, key: str) -> None:
        """Revokes a key, by its id or name, and the tokens that it has made."""
        self._transport.delete(op.REVOKE_KEY(project, key))


class Hosts(Resource):
    def list(self) -> Iterator[types.Host]:
        for page in self._transport.pages(op.LIST_HOSTS()):
            for host in page.hosts:
                yield host

    def get(self, name: str) -> types.Host:
        return self._transport.call(op.GET_HOST(name))

    def drain(self, name: str) -> types.Host:
        """Moves its sandboxes away, with their processes. The answer's `sandboxes` have stayed."""
        return self._transport.call(op.DRAIN_HOST(name, repeatable=True))

    def readmit(self, name: str) -> types.Host:
        """Lets a lost or drained host back in."""
        return self._transport.call(op.READMIT_HOST(name, repeatable=True))

    def remove(self, name: str) -> None:
        """Forgets a lost or stopped host."""
        self._transport.delete(op.REMOVE_HOST(name))
