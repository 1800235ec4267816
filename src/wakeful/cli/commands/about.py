"""What Wakeful tells shells and other agents about itself."""

import argparse

from wakeful import __version__, skill
from wakeful.cli.commands import Asked
from wakeful.cli.parser import add_options
from wakeful.cli.table import GROUPS, load_commands
from wakeful.cli.terminal import Data


def version(asked: Asked) -> Data:
    return {"version": __version__}


def readme(asked: Asked) -> Data:
    return {"readme": skill.short_form(), "skill": skill.FOLDER}


def mcp(asked: Asked) -> Data:
    from wakeful.mcp.stdio import serve_stdio

    serve_stdio()
    return {}


def completion(asked: Asked) -> Data:
    import shtab

    root = argparse.ArgumentParser(prog="wakeful")
    groups = {"": root.add_subparsers()}
    for name, help in GROUPS.items():
        parent, _, leaf = name.rpartition(" ")
        groups[name] = groups[parent].add_parser(leaf, help=help).add_subparsers()
    for command in load_commands().values():
        group, _, leaf = command.name.rpartition(" ")
        parser = groups[group].add_parser(leaf, help=command.help.partition("\n")[0])
        add_options(parser, command)
        for action in parser._actions:
            if action.metavar in ("FILE", "DIR"):
                vars(action)["complete"] = shtab.FILE if action.metavar == "FILE" else shtab.DIR
    return {"script": shtab.complete(root, asked.fields["shell"])}
