"""The Agent Skill that teaches other agents to hand work to Wakeful."""

import os

FOLDER = os.path.join(os.path.dirname(__file__), "wakeful")


def instructions() -> str:
    with open(os.path.join(FOLDER, "SKILL.md"), encoding="utf-8") as file:
        return file.read().split("---\n", 2)[2].strip()


def short_form() -> str:
    return instructions().partition("\n# In more depth\n")[0].strip()
