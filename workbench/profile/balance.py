"""How evenly a cluster run's ranks share the work, and how long they spend communicating."""

from collections import defaultdict
from collections.abc import Iterable

from workbench.profile.hotspots.attribution import Spent
from workbench.record.balance import Balance, RankTime

COMMUNICATION = ("mpi4py", "torch.distributed", "cupyx.distributed", "cupy.cuda.nccl", "horovod")


def rank_balance(spent: Iterable[Spent]) -> Balance | None:
    """From `Ranker.spent`. None for a run without ranks."""
    seconds: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for each in spent:
        if each.rank is not None:
            seconds[each.rank][_activity(each)] += each.seconds
    if not seconds:
        return None
    ranks = tuple(
        RankTime(rank, by["computing"], by["communicating"], by["waiting"], by["import"])
        for rank, by in sorted(seconds.items())
    )
    computing_s = [rank.computing_s for rank in ranks]
    total_s = sum(sum(by_activity.values()) for by_activity in seconds.values())
    return Balance(
        ranks,
        imbalance=max(computing_s) * len(ranks) / sum(computing_s) if any(computing_s) else None,
        communication_share=sum(rank.communicating_s for rank in ranks) / total_s,
    )


def _activity(spent: Spent) -> str:
    if spent.kind != "import" and spent.call and spent.call.startswith(COMMUNICATION):
        return "communicating"
    return spent.kind if spent.kind in ("import", "waiting") else "computing"
