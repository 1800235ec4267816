"""TEMPORARY"""

from wakeful.operations.tasks.views import Deployment as Deployment
from wakeful.operations.tasks.views import Destination as Destination
from wakeful.operations.tasks.views import describe_deployment as describe_deployment
from wakeful.operations.tasks.views import describe_destination as describe_destination
