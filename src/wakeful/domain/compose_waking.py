from wakeful.domain.compose import DETAILS as DETAILS
from wakeful.domain.compose import WATCH_FIELDS as WATCH_FIELDS
