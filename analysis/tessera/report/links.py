"""The model that turns one rank's counted exchanges into time, for projections."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tessera.report.results import Run

MESSAGE_SECONDS = 1e-6  # to post one of an all-to-all's messages


@dataclass(frozen=True)
class Links:
    ranks_a_node: int
    node_gb_s: float  # what one rank can send to the others of its node
    network_gb_s: float  # and to other nodes
    latency_us: float  # of a collective, for each doubling of the ranks
    source: str
    ring_hops_us: tuple[float, float] = (0, 0)  # within a node, and between two

    def gather_seconds(self, ranks: int) -> float:
        """NCCL passes an all-gather round a ring, which on many ranks takes longer than a tree."""
        nodes = math.ceil(ranks / self.ranks_a_node)
        within, between = self.ring_hops_us
        ring_seconds = ((ranks - nodes) * within + (nodes - 1) * between) * 1e-6
        return max(self.tree_seconds(ranks), ring_seconds)

    def tree_seconds(self, ranks: int) -> float:
        return math.ceil(math.log2(ranks)) * self.latency_us * 1e-6

    def seconds(self, run: Run) -> float:
        """Nothing overlaps, and the network has full bisection bandwidth."""
        peers = max(run.ranks - 1, 1)
        remote = max(run.ranks - self.ranks_a_node, 0) / peers
        transfer = (1 - remote) / self.node_gb_s + remote / self.network_gb_s
        return (
            (run.collectives - run.all_to_alls) * self.gather_seconds(run.ranks)
            + run.all_to_alls * (self.tree_seconds(run.ranks) + peers * MESSAGE_SECONDS)
            + run.bytes_sent * transfer * 1e-9
        )

    def __str__(self) -> str:
        network = f"{self.ranks_a_node} ranks per node, {self.network_gb_s:.3g} GB/s per rank"
        within, between = self.ring_hops_us
        ring = f" or, if longer, {within:.3g} µs a hop round a ring ({between:.3g} between nodes)"
        return (
            f"{self.node_gb_s:.3g} GB/s per rank within a node; {network} between nodes; "
            f"{self.latency_us:.3g} µs a collective for each doubling of the ranks"
            f"{ring if within else ''}, and "
            f"{MESSAGE_SECONDS * 1e6:.0f} µs a peer in an all-to-all ({self.source})"
        )


# Two thirds of NVLink 4's 450 GB/s each way, and four fifths of one 400 Gb/s adapter a GPU.
# The hops are those that NCCL's own tuning model gives a ring of small messages over several nodes.
GPU_LINKS = Links(8, 300, 40, 10, "assumed, not measured", ring_hops_us=(1, 2.7))
SHARED_MEMORY = Links(16, 3, 3, 3, "assumed, not measured")


def cpu_links(runs: Sequence[Run]) -> Links:
    """From the study's own `all-to-all` runs on the most ranks, if it has them in two sizes."""
    probes = [
        run
        for run in runs
        if (run.name, run.backend, run.is_share) == ("all-to-all", "cpu", False) and run.ranks > 1
    ]
    ranks = max((run.ranks for run in probes), default=0)
    probes = sorted((run for run in probes if run.ranks == ranks), key=lambda run: run.bytes_sent)
    if not probes or probes[-1].bytes_sent < 1000 * probes[0].bytes_sent:
        return SHARED_MEMORY
    rate = probes[-1].bytes_sent / probes[-1].seconds * 1e-9
    return replace(
        SHARED_MEMORY,
        ranks_a_node=ranks,
        node_gb_s=rate,
        network_gb_s=rate,
        latency_us=probes[0].seconds * 1e6 / math.ceil(math.log2(ranks)),
        source=f"from this study's all-to-all on {ranks} ranks",
    )
