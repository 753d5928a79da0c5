"""Gives out the ids of new collections, and constructs the chares that start on this rank."""

from typing import TYPE_CHECKING, Any

from chares.runtime.chare_base import ChareBase, allocate_chare, class_of
from chares.runtime.keys import Index
from chares.runtime.marshalling import Arguments, pack_arguments
from chares.runtime.placement import GROUPS, SINGLE, ChareCollection
from chares.runtime.records import CREATE, Record

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler


class Creation:
    """One rank's part in creating chares, as the creator and as their home."""

    def __init__(self, scheduler: "Scheduler") -> None:
        # Collection ids step by the rank count, so each names the rank that made it.
        self.next_id = scheduler.ranks + scheduler.rank
        # This rank has created chares of these classes, wherever they live.
        self.classes: set[str] = set()
        self._scheduler = scheduler

    def new_id(self) -> int:
        self.next_id += self._scheduler.ranks
        return self.next_id - self._scheduler.ranks

    def new_id_on(self, rank: int | None) -> int:
        """Returns the next id that puts a single chare on a rank, or else on one that has room."""
        scheduler = self._scheduler
        in_turn = scheduler.placement.rank_of_id(self.next_id)
        if rank is None:
            rank = scheduler.seeds.choose(in_turn)
            if scheduler.ranks > 1:
                scheduler.seeds.probe(rank)
        self.next_id += (rank - in_turn) % scheduler.ranks * scheduler.ranks
        return self.new_id()

    def create(
        self, collection: ChareCollection, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        scheduler, target = self._scheduler, (collection, None, "__init__")
        scheduler.note_call(target)
        record = CREATE, collection, pack_arguments(target, args, kwargs)
        self.classes.add(collection.class_name)
        is_single = collection.kind == SINGLE
        scheduler.post(scheduler.placement.rank_of(collection, 0) if is_single else None, record, 0)

    def on_create(self, record: Record) -> None:
        scheduler, collection = self._scheduler, ChareCollection(*record[1])
        # An array is made even in a pause, which needs it to exist on all ranks or on none.
        if scheduler.held is not None and collection.kind == SINGLE:
            scheduler.chare_table.expect(collection.id)
            scheduler.held.append(record)
        else:
            self.construct(collection, record[2])

    def construct(self, collection: ChareCollection, arguments: Arguments) -> None:
        scheduler, chare_table = self._scheduler, self._scheduler.chare_table
        members, cls = chare_table.register(collection), class_of(collection)
        if is_group := collection.kind in GROUPS:
            chare_table.group_arguments[collection.id] = arguments
        for index in scheduler.placement.indices_on(collection, scheduler.rank):
            chare = members[index] = allocate_chare(cls, collection, index)
            self._run_constructor(chare, arguments, collection.kind != SINGLE)
            if is_group:
                attributes = {name: id(value) for name, value in vars(chare).items()}
                chare_table.group_attributes[collection.id] = attributes
            scheduler.poll_if_due()
            if scheduler.halted:
                return

    def insert(self, collection: ChareCollection, key: Index, arguments: Arguments) -> None:
        chare = allocate_chare(class_of(collection), collection, key)
        self._scheduler.chare_table.insert(chare)
        self._run_constructor(chare, arguments, False)

    def _run_constructor(self, chare: ChareBase, arguments: Arguments, shared: bool) -> None:
        result = self._scheduler.runner.run(chare, "__init__", arguments, shared)
        chare._chares_load = 0.0  # The constructor's time is no guide to its later load.
        if result is not None:
            self._scheduler.results.end_job_on_failure(result)
