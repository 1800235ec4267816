from wakeful.processes.peer import Resident as Resident
