"""Where measuring meets computing: ready-made sweeps, the tuner and the race."""

from perfkit._studies.catalog import list_studies, study
from perfkit._studies.definition import Study
from perfkit._studies.tuning import tune

__all__ = ["Study", "list_studies", "study", "tune"]
