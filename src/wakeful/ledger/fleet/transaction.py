"""The fleet's part of the ledger, within one transaction."""

from wakeful.ledger.fleet.files import (
    BaselinesReader,
    BaselinesWriter,
    FilesReader,
    FilesWriter,
    SpansReader,
    SpansWriter,
)
from wakeful.ledger.fleet.hosts import (
    HostRequestsReader,
    HostRequestsWriter,
    HostsReader,
    HostsWriter,
)
from wakeful.ledger.fleet.jobs import JobsReader, JobsWriter
from wakeful.ledger.fleet.placement import (
    NeedsReader,
    NeedsWriter,
    WatchHostsReader,
    WatchHostsWriter,
)
from wakeful.ledger.transaction import Reader, Transaction, topic


class FleetReader:
    def __init__(self, tx: Reader) -> None:
        self.connection, self.touched = tx.connection, tx.touched

    baselines = topic(BaselinesReader)
    files = topic(FilesReader)
    hosts = topic(HostsReader)
    jobs = topic(JobsReader)
    needs = topic(NeedsReader)
    requests = topic(HostRequestsReader)
    spans = topic(SpansReader)
    watch_hosts = topic(WatchHostsReader)


class FleetTransaction(FleetReader):
    def __init__(self, tx: Transaction) -> None:
        super().__init__(tx)

    baselines: BaselinesWriter = topic(BaselinesWriter)
    files: FilesWriter = topic(FilesWriter)
    hosts: HostsWriter = topic(HostsWriter)
    jobs: JobsWriter = topic(JobsWriter)
    needs: NeedsWriter = topic(NeedsWriter)
    requests: HostRequestsWriter = topic(HostRequestsWriter)
    spans: SpansWriter = topic(SpansWriter)
    watch_hosts: WatchHostsWriter = topic(WatchHostsWriter)

    def set_draining(self, name: str, draining: bool) -> bool:
        """True if that is a change."""
        changed = self.hosts.all(gone=True)[name].draining != draining
        self.hosts.set_draining(name, draining)
        self.jobs.withdraw()  # Some may be waiting for that very host.
        return changed
