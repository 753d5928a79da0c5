"""Decides which hosts a job uses and how many ranks it has, as hosts come and go.

It does no I/O: the supervisor tells it what the host file lists, and which hosts have answered.
"""

from collections.abc import Collection

from chares.runtime.job.settings import MOST_RANKS
from chares.runtime.supervisor.hosts import Hosts, ranks_left, spread


class Membership:
    """Holds the hosts and the rank count for the job's next launch."""

    def __init__(self, listed: Hosts, ranks: int, *, is_count_given: bool) -> None:
        self.listed = self.hosts = listed
        self.lost: set[str] = set()  # These failed while the job was using them.
        self.waiting: set[str] = set()  # These are new, and have not yet answered a probe.
        self.untried: set[str] = set()  # These have answered, but the job has not yet run on them.
        self._is_count_given = is_count_given
        self.resize(ranks)

    @property
    def ranks(self) -> int:
        if self._fills_slots:
            return min(sum(self.hosts.values()), MOST_RANKS)
        return ranks_left(self._chosen_ranks, self._chosen_on, self.hosts)

    @property
    def is_on_unlisted_hosts(self) -> bool:
        """Whether the job keeps its earlier hosts, because none of those now listed can be used."""
        return not self.hosts.keys() <= self.listed.keys()

    def counts(self) -> Hosts:
        """Returns the number of ranks on each host."""
        return spread(self.ranks, self.hosts)

    def resize(self, ranks: int) -> None:
        self._chosen_ranks, self._chosen_on = ranks, self.hosts
        self._fills_slots = not self._is_count_given and ranks == sum(self.hosts.values())

    def relist(self, listed: Hosts) -> None:
        """Takes a new list. A lost host gets another chance if its own entry has changed."""
        self.lost = {host for host in self.lost if listed.get(host) == self.listed.get(host)}
        self.waiting = listed.keys() - self.hosts.keys() - self.lost
        self.listed = listed
        self._choose_hosts()

    def admit(self, hosts: Collection[str]) -> None:
        """Notes that these hosts have answered a probe."""
        self.untried |= self.waiting.intersection(hosts)
        self.waiting.difference_update(hosts)
        self.lost.difference_update(hosts)
        self._choose_hosts()

    def lose(self, hosts: Collection[str]) -> None:
        self.lost.update(hosts)
        self._choose_hosts()

    def suits(self, counts: Hosts) -> bool:
        """Returns whether ranks that are placed so would gain nothing from a new launch."""
        if sum(counts.values()) != self.ranks or not counts.keys() <= self.hosts.keys():
            return False
        return self._crowding(counts) <= max(self._crowding(self.counts()), 1)

    def _crowding(self, counts: Hosts) -> float:
        return max(count / self.hosts[host] for host, count in counts.items())

    def _choose_hosts(self) -> None:
        left_out = self.lost | self.waiting
        usable = {host: slots for host, slots in self.listed.items() if host not in left_out}
        earlier = {host: slots for host, slots in self.hosts.items() if host not in left_out}
        self.hosts = usable or earlier
        self.untried &= self.hosts.keys()
