"""TEMPORARY"""

from wakeful.operations.host.status import Persistence as Persistence
from wakeful.operations.host.status import persistence as persistence
