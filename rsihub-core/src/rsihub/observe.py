"""What the author of a viewer or an observer needs. `docs/viewer.md` has the contract."""

from rsihub.archive import events
from rsihub.archive.artifacts import TrialDetails
from rsihub.archive.history import Standing
from rsihub.archive.layout import LEDGER
from rsihub.archive.ledger import Entry
from rsihub.base.text import counted
from rsihub.evidence.ab import RESULT as AB_RESULT
from rsihub.evidence.comparison import RESULT as COMPARISON
from rsihub.evidence.entrants import comparison_now
from rsihub.evidence.explorer import Allowance, Explorer
from rsihub.evidence.observing import Observer, Sink
from rsihub.evidence.report_sections import table_section
from rsihub.evidence.results import Results, Scored
from rsihub.evidence.sections import dollars, percent, points
from rsihub.evidence.workspace.activity import Activity, duration
from rsihub.evidence.workspace.details import Details, Step
from rsihub.evidence.workspace.summary import CandidateSummary, Cost, Summary

__all__ = [
    "AB_RESULT",
    "COMPARISON",
    "LEDGER",
    "Activity",
    "Allowance",
    "CandidateSummary",
    "Cost",
    "Details",
    "Entry",
    "Explorer",
    "Observer",
    "Results",
    "Scored",
    "Sink",
    "Standing",
    "Step",
    "Summary",
    "TrialDetails",
    "comparison_now",
    "counted",
    "dollars",
    "duration",
    "events",
    "percent",
    "points",
    "table_section",
]
