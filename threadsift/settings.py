"""Loads and validates settings. The command line wins over `THREADSIFT_*` variables, and those over the TOML file."""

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

# A fast model scores every comment, and a slower neural encoder reads those that are suspect enough. `gate` sets that
# level directly, and `gate_share` as the share of comments that pass. Setting either overrides earlier values of both.
_GATES = {"gate", "gate_share"}


class IncidentRules(BaseModel):
    """The `[incidents]` section of the settings, which says when attacks make an incident.

    `conf/threadsift.toml` explains each setting.
    """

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
    """All the settings of one run. `conf/threadsift.toml` explains each one."""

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
    keep_text_days: int | None = Field(None, ge=8)  # A text is needed for a week, as later comments' context.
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
        """Returns the settings file's folder. Relative paths in the file start there, whatever the working folder."""
        return self._folder

    @property
    def has_rules_setting(self) -> bool:
        """Returns whether the user gave some rules or a settings file. A file without rules says that there are none.

        If the user gave neither, a job does not score days again just because they were scored under other rules.
        """
        return self._has_file or bool(self.rules)

    @property
    def names_a_scorer(self) -> bool:
        """Returns whether the user chose a model, threshold or gate. If not, any model's stored scores will do."""
        if "model" in self.model_fields_set:
            return True
        return any(value is not None for value in (self.threshold, self.gate, self.gate_share))


def load_settings(conf: Path | None = None, only: Collection[str] | None = None, **options: Any) -> Settings:
    """Returns the settings from the file `conf`, the environment and the command line.

    `options` come from the command line, where None means not given. `only` names the file's keys to read.
    """
    folder = conf.resolve().parent if conf else Path.cwd()
    from_file = _read_toml(conf) if conf else {}
    if only is not None:
        from_file = {name: value for name, value in from_file.items() if name in only}
    _resolve_paths(from_file, folder)
    from_environment = EnvSettingsSource(Settings)()
    from_command_line = {name: value for name, value in options.items() if value is not None}
    values = _merge_layers(from_file, from_environment, from_command_line)
    try:
        settings = Settings(**values)
    except ValidationError as error:
        raise UsageError(describe_invalid(error)) from error
    settings.warehouse = absolute(settings.warehouse)
    settings._folder = folder
    settings._has_file = conf is not None
    return settings


def _resolve_paths(from_file: dict[str, Any], folder: Path) -> None:
    """Makes the file's `warehouse` and `model` paths start in `folder`, in place. A model's name stays as it is."""
    warehouse = from_file.setdefault("warehouse", "warehouse")
    if isinstance(warehouse, str):
        from_file["warehouse"] = absolute(warehouse, folder)
    model = from_file.get("model")
    if isinstance(model, str) and (folder / model).is_dir():
        from_file["model"] = str(folder / model)


def _merge_layers(*layers: dict[str, Any]) -> dict[str, Any]:
    """Merges layers of settings, of which the later wins. Setting `gate` or `gate_share` first resets both to None."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if layer.keys() >= _GATES:
            raise UsageError("Give either a gate or a gate's share, not both.")
        if layer.keys() & _GATES:
            merged |= dict.fromkeys(_GATES)
        merged |= layer
    return merged


def _read_toml(conf: Path) -> dict[str, Any]:
    """Returns the parsed settings file. Raises `UsageError` if it cannot be read or is not valid TOML."""
    try:
        return tomllib.loads(conf.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the settings in {conf}: {error}") from error


def describe_invalid(error: ValidationError, *section: str) -> str:
    """Returns a message that names each wrong key. It leaves out the values, which might be misplaced secrets."""
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, (*section, *problem["loc"])))
        if problem["type"] == "extra_forbidden":
            reason = "no such setting"
        else:
            reason = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{key}: {reason}")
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
    only: frozenset[date] | None = None  # If given, only these days of the range count.

    def __contains__(self, day: date) -> bool:
        is_in_range = (self.first or date.min) <= day <= (self.last or date.max)
        return is_in_range and (self.only is None or day in self.only)
