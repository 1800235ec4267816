from wakeful.config.settings import LiveSettings as LiveSettings
from wakeful.config.settings import parse_settings as parse_settings
from wakeful.config.settings import read_config as read_config
