"""Settings, from the command line, then `THREADSIFT_*` variables, then a TOML file."""

import os
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from threadsift.errors import UsageError
from threadsift.model_output import DEFAULT_MODEL
from threadsift.rules import MOST_RULES, Rule
from threadsift.storage import absolute

_GATES = {"gate", "gate_share"}  # Two ways to say one thing, so either overrides both.


class IncidentRules(BaseModel):
    """The `[incidents]` section."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    min_score: float = Field(default=0.5, ge=0, le=1)
    opening_post_score: float = Field(default=0.8, ge=0, le=1)
    window_days: int = Field(default=14, ge=1, le=3650)
    pile_on_people: int = Field(default=3, ge=2)
    pile_on_confidence: float = Field(default=0.5, ge=0, lt=1)
    raid_people: int = Field(default=10, ge=2)
    pile_on_hours: int = Field(default=24, ge=0, le=24)
    pursuit_threads: int = Field(default=3, ge=2)
    pursuit_days: int = Field(default=2, ge=1)
    feud_attacks: int = Field(default=2, ge=1)
    one_sided_ratio: float = Field(default=3, ge=1)
    surge_attacks: int = Field(default=15, ge=2)
    surge_ratio: float = Field(default=2, gt=1)
    bots: tuple[str, ...] = ("AutoModerator", "RemindMeBot", "WikiTextBot", "sneakpeekbot", "TotesMessenger")


class Settings(BaseSettings):
    """`conf/threadsift.toml` explains each one."""

    model_config = SettingsConfigDict(env_prefix="THREADSIFT_", extra="forbid")

    warehouse: str = "warehouse"
    model: str = DEFAULT_MODEL
    threshold: float | None = Field(None, ge=0, le=1)
    gate: float | None = Field(None, ge=0, le=1)
    gate_share: float | None = Field(None, ge=0, le=1)
    max_reject_share: float = Field(0.01, ge=0, le=1)
    partitions: int | None = Field(None, ge=1)
    wait_minutes: float = Field(60, ge=0)
    keep_replaced_hours: int = Field(24, ge=0, le=168)  # Delta's log forgets a replaced file after a week.
    keep_text_days: int | None = Field(None, ge=8)  # A comment is context for a week.
    incidents: IncidentRules = IncidentRules()
    rules: list[Rule] = Field(default_factory=list, max_length=MOST_RULES)
    judge: dict[str, Any] = Field(default_factory=dict)
    spark: dict[str, str | int | float | bool] = Field(default_factory=dict)
    sources: dict[str, dict[str, Any]] = Field(default_factory=dict)
    alerts: dict[str, Any] = Field(default_factory=dict)
    export: dict[str, Any] = Field(default_factory=dict)
    _folder: Path = PrivateAttr(default_factory=Path.cwd)
    _has_file: bool = PrivateAttr(default=False)

    @property
    def folder(self) -> Path:
        """Where the settings file lies. Relative paths in it start here, wherever the scheduler runs us."""
        return self._folder

    @property
    def states_rules(self) -> bool:
        """Whether `rules` is the user's word. A job without a settings file leaves the stored days' rules alone."""
        return self._has_file or bool(self.rules)

    @property
    def names_a_scorer(self) -> bool:
        """Whether the user chose a model, threshold or gate. If not, stored scores from any model count as right."""
        return "model" in self.model_fields_set or {self.threshold, self.gate, self.gate_share} != {None}


def load_settings(conf: Path | None = None, only: Collection[str] | None = None, **options: Any) -> Settings:
    """`options` come from the command line, where None means not given. `only` names the file's keys to read."""
    folder = conf.resolve().parent if conf else Path.cwd()
    written = {name: value for name, value in (_read(conf) if conf else {}).items() if only is None or name in only}
    if isinstance(warehouse := written.setdefault("warehouse", "warehouse"), str):
        written["warehouse"] = absolute(warehouse, folder)
    if isinstance(model := written.get("model"), str) and (folder / model).is_dir():
        written["model"] = str(folder / model)
    given = {name: value for name, value in options.items() if value is not None}
    chosen: dict[str, Any] = {}
    for layer in written, EnvSettingsSource(Settings)(), given:
        if layer.keys() >= _GATES:
            raise UsageError("Give either a gate or a gate's share, not both.")
        chosen |= (dict.fromkeys(_GATES) if layer.keys() & _GATES else {}) | layer
    try:
        settings = Settings(**chosen)
    except ValidationError as error:
        raise UsageError(describe_invalid(error)) from error
    settings.warehouse = absolute(settings.warehouse)
    settings._folder = folder
    settings._has_file = conf is not None
    return settings


def _read(conf: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(conf.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the settings in {conf}: {error}") from error


def describe_invalid(error: ValidationError, *section: str) -> str:
    """Names each wrong key without its value, which might be a secret in the wrong place."""
    problems = (
        f"{'.'.join(map(str, (*section, *problem['loc'])))}: "
        + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, "))
        for problem in error.errors()
    )
    return f"Wrong settings. {'; '.join(problems)}."


def check_variables(written: str, setting: str) -> None:
    """Refuses a value that names a `${VARIABLE}` which is empty or not set."""
    for variable in re.findall(r"\$\{(\w+)\}", written):
        if not os.environ.get(variable):
            raise UsageError(f"Wrong settings. {setting} names the variable {variable}, which is not set.")


@dataclass(frozen=True)
class Days:
    """A range of UTC days, both ends included. An end that is None is open."""

    first: date | None = None
    last: date | None = None
    only: frozenset[date] | None = None  # Within the range, just these.

    def __contains__(self, day: date) -> bool:
        return (self.first or date.min) <= day <= (self.last or date.max) and (self.only is None or day in self.only)
