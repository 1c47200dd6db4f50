"""`rsihub apply`."""

from pathlib import Path

import click

import rsihub
from rsihub.cli.output import PATH, json_option, print_json, say, workspace_argument


@click.command()
@workspace_argument
@click.option("--branch", metavar="NAME", required=True, help="The branch to create.")
@click.option("--onto", metavar="REV", default="HEAD", help="Its parent. By default HEAD.")
@click.option(
    "--agent",
    metavar="FOLDER",
    type=PATH,
    help="The agent's folder, if it is no longer at the recipe's target.path.",
)
@json_option
def apply(folder: Path, branch: str, onto: str, agent: Path | None, as_json: bool) -> None:
    """Commit the champion on a new branch of your repository."""
    done = rsihub.apply(folder, branch, agent=agent, onto=onto)
    if as_json:
        print_json(done)
    else:
        say(
            f"{done.message}\nCommitted {', '.join(done.files)} on the new branch {branch} of "
            f"{done.repository}. Your working tree is as it was."
        )
