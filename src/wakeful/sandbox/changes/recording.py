from wakeful.sandbox.recording import Recording as Recording
from wakeful.sandbox.recording import ask_keeper as ask_keeper
