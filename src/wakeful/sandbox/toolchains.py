from wakeful.sandbox.places import installation as installation
