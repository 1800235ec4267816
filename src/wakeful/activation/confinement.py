from wakeful.activation.check import Confinement as Confinement
