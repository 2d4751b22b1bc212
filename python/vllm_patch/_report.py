"""What a command returns, raises and warns of."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Report:
    """What a command found and did."""

    ok: bool
    #: Whether anything was written, or would be.
    changed: bool = False
    #: Every reason that it is not `ok`, a line each.
    failures: list[str] = field(default_factory=list)
    #: Reasons that patches which fit may not run.
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: All three, each with its `severity`, `code` and `message`, as in `--json`.
    findings: list[dict[str, Any]] = field(default_factory=list, repr=False)
    #: The outcome of each patch, by name. Of several releases, it is the last one's.
    outcomes: dict[str, str] = field(default_factory=dict)
    #: The folder for `PYTHONPATH`, if the patches are in an overlay.
    overlay: str | None = None
    #: The modules that this process goes on running as they were, since it had imported them.
    already_imported: list[str] = field(default_factory=list)
    #: All of the command's `--json` output.
    json: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, json: dict[str, Any]) -> Report:
        packages = json.get("packages", [])
        outcomes = {one["name"]: one["outcome"] for part in packages for one in part["patches"]}
        for one in json.get("patches", []):
            outcomes[one["name"]] = one.get("test") or one["coverage"]
        return cls(
            ok=json["ok"],
            changed=json.get("changed", False),
            failures=json["failures"],
            warnings=json["warnings"],
            findings=json["findings"],
            notes=[note for part in [json, *packages] for note in part.get("notes", [])],
            outcomes=outcomes,
            overlay=json.get("overlay"),
            json=json,
        )


class PatchError(Exception):
    """A command failed. `exit_code` is 1 for a misfit, 2 for bad usage, and 3 for I/O."""

    def __init__(self, report: Report, exit_code: int) -> None:
        # Both go to `args`, so that it can be pickled on its way out of a worker.
        super().__init__(report, exit_code)
        self.report = report
        self.exit_code = exit_code

    def __str__(self) -> str:
        return "\n".join(self.report.failures)


class PatchWarning(UserWarning):
    """A patch fits, and may not run."""


class AlreadyImportedWarning(PatchWarning):
    """This process imported a module before it was patched."""
