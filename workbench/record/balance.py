"""How the ranks of a cluster run spent their time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RankTime:
    rank: int
    computing_s: float
    communicating_s: float  # in MPI, NCCL or Gloo calls, which includes waiting for other ranks
    waiting_s: float
    import_s: float


@dataclass(frozen=True)
class Balance:
    ranks: tuple[RankTime, ...]
    imbalance: float | None  # the busiest rank's computing over the mean; 1 is even
    communication_share: float  # of all ranks' time
