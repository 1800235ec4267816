from wakeful.sandbox.confined import Confined as Confined
