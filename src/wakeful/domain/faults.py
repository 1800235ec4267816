# TEMPORARY
from wakeful.domain.lifecycle import count_model_fault

react = count_model_fault
