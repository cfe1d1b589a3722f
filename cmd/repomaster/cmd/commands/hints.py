"""What to say after an unknown option, above all to people who are used to llm or aichat."""

from repomaster.cmd import render

_OUR_SPELLING = {
    "-a": "-f",
    "--attachment": "-f",
    "--fragment": "-f",
    "-x": "--extract",
    "--code": "--extract",
    "-t": "-r",
    "--template": "-r",
    "--prompt": "-s",
    "--cid": "-c",
    "--session": "-c",
    "--no-log": "--no-history",
    "--empty-session": "--new",
}


def explain_unknown_option(option: str, command: str) -> None:
    if command.startswith("-"):
        render.echo('Options follow the command, as in: repomaster ask -m ollama:llama3.2 "..."', err=True)
    if command != "ask":
        return
    if option in _OUR_SPELLING:
        render.echo(f"What llm or aichat calls {option} is {_OUR_SPELLING[option]} here.", err=True)
    elif option == "--continue":
        render.echo("A conversation goes on by itself, so leave it out.", err=True)
    render.echo("If that is part of the question, put the question in quotes or after --.", err=True)
