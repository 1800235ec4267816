"""What can be read and written within a transaction: a file of verbs for each topic."""

from sqlalchemy import Connection

from wakeful.ledger.books.absences import Pauses, Uptime
from wakeful.ledger.books.agents import Agents
from wakeful.ledger.books.callers import Changes, Requests, Tokens
from wakeful.ledger.books.checks import Checks
from wakeful.ledger.books.comments import Comments
from wakeful.ledger.books.deliveries import Deliveries, Streaks
from wakeful.ledger.books.events import Events
from wakeful.ledger.books.figures import Figures
from wakeful.ledger.books.goals import Goals
from wakeful.ledger.books.history import History
from wakeful.ledger.books.logs import Logs
from wakeful.ledger.books.memories import Memories, Notebooks
from wakeful.ledger.books.news import News
from wakeful.ledger.books.outlook import Outlook
from wakeful.ledger.books.records import Records
from wakeful.ledger.books.refusals import Refusals
from wakeful.ledger.books.retention import Retention
from wakeful.ledger.books.reviews import Reviews
from wakeful.ledger.books.runs import Runs
from wakeful.ledger.books.search import Search
from wakeful.ledger.books.sessions import Sessions
from wakeful.ledger.books.sign_ins import SignIns
from wakeful.ledger.books.sources import Sources
from wakeful.ledger.books.spending import Spending
from wakeful.ledger.books.task_batches import TaskBatches
from wakeful.ledger.books.tasks import Tasks
from wakeful.ledger.books.things import Things
from wakeful.ledger.books.told import Told
from wakeful.ledger.books.webhooks import RefusedWebhooks


class Books:
    """The ledger, within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.touched: set[str] = set()
        self.tasks = Tasks(connection, self.touched)
        self.task_batches = TaskBatches(connection, self.touched)
        self.sources = Sources(connection)
        self.runs = Runs(connection, self.touched)
        self.search = Search(connection)
        self.logs = Logs(connection, self.search, self.touched)
        self.told = Told(connection)
        self.retention = Retention(connection, self.logs, self.told)
        self.figures = Figures(connection)
        self.agents = Agents(connection)
        self.sessions = Sessions(connection)
        self.goals = Goals(connection)
        self.comments = Comments(connection)
        self.checks = Checks(connection, self.touched)
        self.deliveries = Deliveries(connection, self.touched)
        self.streaks = Streaks(connection)
        self.refused_webhooks = RefusedWebhooks(connection)
        self.events = Events(connection, self.touched)
        self.spending = Spending(connection)
        self.tokens = Tokens(connection)
        self.news = News(connection)
        self.refusals = Refusals(connection)
        self.history = History(connection)
        self.outlook = Outlook(connection)
        self.sign_ins = SignIns(connection)
        self.changes = Changes(connection, self.touched)
        self.requests = Requests(connection)
        self.pauses = Pauses(connection)
        self.uptime = Uptime(connection)
        self.memories = Memories(connection)
        self.notebooks = Notebooks(connection)
        self.records = Records(connection)
        self.things = Things(connection)
        self.reviews = Reviews(connection, self.touched)
        self.savepoint = connection.begin_nested
