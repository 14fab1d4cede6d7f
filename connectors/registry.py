"""Lists the kinds of source that a settings file can name, and builds sources from their settings.

A source is one place to read comments from, such as a set of files or of searches of X.
"""

from importlib import import_module
from typing import Any

from pydantic import ValidationError

from threadsift.connectors.records import SOURCE_NAME, Source
from threadsift.errors import MissingExtra, UsageError
from threadsift.settings import describe_invalid

# A kind's class is imported on use, since its client library may be an extra of the same name.
SOURCES = {
    "files": "threadsift.connectors.file_source.source.Files",
    "catalog": "threadsift.connectors.catalog.source.Catalog",
    "bigquery": "threadsift.connectors.reddit_bigquery.RedditFromBigQuery",
    "x": "threadsift.connectors.x.source.X",
    "guardian": "threadsift.connectors.guardian.source.Guardian",
}


def configured_sources(sections: dict[str, dict[str, Any]]) -> dict[str, Source]:
    """Returns a source for each `[sources.NAME]` section of the settings, by name."""
    return {name: _build_source(name, dict(section)) for name, section in sections.items()}


def _build_source(name: str, section: dict[str, Any]) -> Source:
    """Returns the source that one section describes. Raises if its settings are wrong or its extra is missing."""
    if not SOURCE_NAME.fullmatch(name):
        raise UsageError(f"Wrong settings. sources.{name}: name it with lower-case letters, digits, - and _.")
    kind = str(section.pop("kind", None))
    if kind not in SOURCES:
        raise UsageError(f"Wrong settings. sources.{name}.kind: must be one of {', '.join(SOURCES)}.")
    module, _, class_name = SOURCES[kind].rpartition(".")
    try:
        source_class = getattr(import_module(module), class_name)
        source: Source = source_class(**section)
    except ImportError as error:
        raise MissingExtra(kind) from error
    except ValidationError as error:
        raise UsageError(describe_invalid(error, "sources", name)) from error
    return source
