"""A model in the registry."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from crossdock._api import Api, Record
from crossdock._files import cache, folders
from crossdock._matching import is_plain, name_matches, tags_match
from crossdock._models import aliases
from crossdock._models.arguments import caller, tag_list
from crossdock.errors import CrossdockError

if TYPE_CHECKING:
    from crossdock._models.input import InputModel


class Model:
    """What both kinds have. The record is read once; `reload` reads it again."""

    def __init__(self, model_id: str) -> None:
        """By its id, a unique prefix of that, `NAME@ALIAS`, `NAME@v3` or `NAME@latest`."""
        self._own_api = api = caller()[0]
        self._record: Record = api.get("/models/{model_id}", model_id=model_id)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, name={self._record.get('name')!r})"

    @property
    def id(self) -> str:
        return str(self._record["id"])

    @property
    def url(self) -> str:
        return f"{self._api.credentials.url}/api/v1/models/{self.id}"

    @property
    def name(self) -> Any:
        return self._field("name")

    @property
    def version(self) -> Any:
        return self._field("version")

    @property
    def project(self) -> Any:
        return self._field("project")

    @property
    def framework(self) -> Any:
        return self._field("framework")

    @property
    def task(self) -> Any:
        """The id of the task that made it, or None."""
        return self._field("task_id")

    original_task = task

    @property
    def aliases(self) -> list[str]:
        return list(self._field("aliases") or ())

    @property
    def published(self) -> bool:
        return bool(self._field("published"))

    @property
    def tags(self) -> list[str]:
        return list(self._field("tags") or ())

    @tags.setter
    def tags(self, tags: Sequence[str]) -> None:
        self._edit(tags=tag_list(tags))

    @property
    def system_tags(self) -> list[str]:
        return list(self._field("system_tags") or ())

    @property
    def comment(self) -> str:
        return self._field("comment") or ""

    @comment.setter
    def comment(self, comment: str) -> None:
        self._edit(comment=comment)

    @property
    def labels(self) -> dict[str, int]:
        return dict(self._field("labels") or {})

    @property
    def config_text(self) -> str:
        return self._field("design") or ""

    def get_all_metadata(self) -> dict[str, dict[str, str]]:
        return {key: {"key": key, **item} for key, item in (self._field("metadata") or {}).items()}

    def get_metadata(self, key: str) -> str | None:
        return self.get_all_metadata().get(key, {}).get("value")

    def set_metadata(self, key: str, value: object, v_type: str | None = None) -> bool:
        item = {"value": str(value), "type": v_type or ""}
        self._edit(metadata={**(self._field("metadata") or {}), key: item})
        return True

    def publish(self) -> None:
        self._edit(published=True)

    def set_alias(self, alias: str, expected: str | Model | None = None) -> None:
        """Point `NAME@alias` at this version.

        With `expected`, raises `Conflict` unless it points at that model now or, with "none", does not exist.
        """
        now = expected.id if isinstance(expected, Model) else expected
        aliases.move(self._api, self._own_alias(alias), self.id, now)
        self.reload()

    def remove_alias(self, alias: str) -> None:
        """Raises `Conflict` if it has moved to another version."""
        aliases.remove(self._api, self._own_alias(alias), self.id)
        self.reload()

    def reload(self) -> None:
        self._record = self._api.get("/models/{model_id}", model_id=self.id)

    def get_local_copy(
        self, extract_archive: bool = True, raise_on_error: bool = True, force_download: bool = False
    ) -> str:
        """The path of a verified copy in the cache: a folder for a package, else the one file.

        Treat it as read-only. A failure always raises, and a package is never an archive.
        """
        if "files" not in self._record:
            self.reload()
        api, record = self._api, self._record
        folder = cache.local_copy(
            folders.checked(record["digest"]),
            record["size"],
            lambda into: folders.download_folder(api, record["files"], into),
            recheck=force_download,
        )
        return str(folder / record["files"][0]["path"] if record["layout"] == "file" else folder)

    def get_weights(self, raise_on_error: bool = True, force_download: bool = False) -> str:
        return self.get_local_copy(force_download=force_download)

    @classmethod
    def query_models(
        cls,
        project_name: str | None = None,
        model_name: str | None = None,
        tags: Sequence[str] | None = None,
        only_published: bool = False,
        include_archived: bool = False,
        max_results: int | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> list[InputModel]:
        """Newest first. `model_name` is text or a regular expression that is found in the name.

        A model matches if it has any of `tags`, or all those after `__$all`, and none that is marked `-`.
        """
        from crossdock._models.input import InputModel

        api, plain = caller()[0], is_plain(model_name or "")
        query = {"project": project_name, "search": model_name if plain else None, "limit": 500}
        records = api.pages("/models", {**query, "published": "true" if only_published else None})
        models = (
            InputModel._of(api, record)
            for record in records
            if (plain or name_matches(record["name"], model_name or ""))
            and tags_match(record["tags"], tag_list(tags))
            and (include_archived or "archived" not in record["system_tags"])
        )
        wanted = (metadata or {}).items()
        found = (model for model in models if all(model.get_metadata(key) == value for key, value in wanted))
        return list(islice(found, max_results))

    @classmethod
    def remove(
        cls,
        model: str | Model,
        delete_weights_file: bool = True,
        force: bool = False,
        raise_on_errors: bool = False,
    ) -> bool:
        """Delete a model. Whatever `force` says, one that an alias, an adapter or an endpoint uses stays.

        A refusal warns and returns False, unless `raise_on_errors`. The files are left to garbage collection.
        """
        try:
            found = model if isinstance(model, Model) else Model(model)
            found._api.delete("/models/{model_id}", model_id=found.id)
        except CrossdockError as error:
            if raise_on_errors:
                raise
            warnings.warn(f"the model was not deleted: {error}", stacklevel=2)
            return False
        return True

    def _own_alias(self, alias: str) -> str:
        return alias if "@" in alias else f"{self.name}@{alias}"

    @property
    def _api(self) -> Api:
        return self._own_api

    def _field(self, name: str) -> Any:
        if name not in self._record:  # A list leaves the large fields out.
            self.reload()
        return self._record[name]

    def _edit(self, **changes: Any) -> None:
        self._record = self._api.patch("/models/{model_id}", changes, model_id=self.id)
