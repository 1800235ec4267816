from wakeful.config.home import read_start as read_start
