from wakeful.activation.compare import say_target as say_target
